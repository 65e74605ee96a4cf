"""A stand-in for the plugin of pulumi-command 1.2.1: `local.Command`, with the real one's traps."""

import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2, provider_pb2_grpc

from . import note

OUTPUTS = {"stdout", "stderr"}
MODELLED = {
    "create",
    "update",
    "delete",
    "stdin",
    "environment",
    "dir",
    "logging",
    "triggers",
    "addPreviousOutputInEnv",
}
plain = json_format.MessageToDict


def struct(values):
    return json_format.ParseDict(values, struct_pb2.Struct())


class Provider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, engine):
        self.engine, self.running = engine_pb2_grpc.EngineStub(grpc.insecure_channel(engine)), set()

    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo(version="1.2.1")

    def Configure(self, request, context):
        # The engine then keeps an output secret only if the input of its name is, so stdout stays plain.
        return provider_pb2.ConfigureResponse(acceptSecrets=False, supportsPreview=True)

    def Check(self, request, context):
        unknown = plain(request.news).keys() - MODELLED
        if unknown or not request.urn.split("::")[2].endswith("command:local:Command"):
            context.abort(grpc.StatusCode.UNIMPLEMENTED, f"the lab does not model {unknown or request.urn}")
        return provider_pb2.CheckResponse(inputs=struct({"addPreviousOutputInEnv": True} | plain(request.news)))

    def Diff(self, request, context):
        old, new = plain(request.olds), plain(request.news)
        changed = [key for key in (old.keys() | new.keys()) - OUTPUTS if old.get(key) != new.get(key)]
        kind = provider_pb2.DiffResponse.DIFF_SOME if changed else provider_pb2.DiffResponse.DIFF_NONE
        return provider_pb2.DiffResponse(changes=kind, diffs=changed, replaces={"triggers"}.intersection(changed))

    def Create(self, request, context):
        state = self._run(request, context, plain(request.properties), "create")
        return provider_pb2.CreateResponse(id="" if request.preview else uuid.uuid4().hex, properties=state)

    def Update(self, request, context):
        inputs = plain(request.news)
        verb = "update" if "update" in inputs else "create"
        return provider_pb2.UpdateResponse(properties=self._run(request, context, inputs, verb, plain(request.olds)))

    def Delete(self, request, context):
        state = plain(request.properties)
        self._run(request, context, state, "delete", state)
        return empty_pb2.Empty()

    def Read(self, request, context):
        return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Cancel(self, request, context):
        for process in list(self.running):
            process.kill()
        return empty_pb2.Empty()

    def _run(self, request, context, inputs, verb, previous=None):
        if getattr(request, "preview", False) or verb not in inputs:
            return struct(inputs)
        env = os.environ | inputs.get("environment", {})
        if previous and inputs["addPreviousOutputInEnv"]:
            env |= {f"PULUMI_COMMAND_{name.upper()}": previous[name] for name in OUTPUTS if previous.get(name)}
        note(None, "step", resource=request.urn.rpartition("::")[2], verb=verb)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(["/bin/sh", "-c", inputs[verb]], cwd=inputs.get("dir"), env=env, **pipes)
        self.running.add(process)

        def read(name):
            lines = []
            for line in getattr(process, name):
                lines.append(line.decode(errors="replace"))
                if name in inputs.get("logging", "stdoutAndStderr").lower():
                    status = {"severity": engine_pb2.INFO, "urn": request.urn, "ephemeral": True}
                    self.engine.Log(engine_pb2.LogRequest(message=lines[-1].rstrip("\n"), **status))
            return "".join(lines)

        def write():
            with process.stdin:
                process.stdin.write(inputs.get("stdin", "").encode())

        with ThreadPoolExecutor() as threads:
            threads.submit(write)
            stdout, stderr = threads.map(read, ("stdout", "stderr"))
        self.running.discard(process)
        if status := process.wait():
            # Whatever `logging` says, the error holds the script and all that it printed.
            context.abort(grpc.StatusCode.UNKNOWN, f"exit status {status}: running {inputs[verb]!r}:\n{stdout}{stderr}")
        return struct(inputs | {"stdout": stdout.removesuffix("\n"), "stderr": stderr.removesuffix("\n")})


def main():
    server = grpc.server(ThreadPoolExecutor(128))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Provider(sys.argv[-1]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
