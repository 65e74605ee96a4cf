"""Did the product keep its promises? Judged from what the machines saw, never from its own logs."""

from base64 import b64encode
from collections import defaultdict


def one_at_a_time(events):
    """P4. A destroy takes everything down on purpose."""
    destroying = False
    for event in events:
        if event["event"] == "pulumi":
            destroying = event["command"] == "destroy"
        elif event["event"] == "off" and not destroying:
            if not event.get("quorum", True):
                yield f"P4: etcd lost its quorum when {event['machine']} went down"
            if "drained" not in event:
                continue
            if not event["drained"]:
                yield f"P4: {event['machine']} went down undrained ({event['cause']})"
            if len(event["alsoDown"]) >= event["limit"]:
                yield f"P4: {event['machine']} went down while {', '.join(event['alsoDown'])} was down"


def founded_once(events):
    """P5."""
    founders = defaultdict(list)
    for event in events:
        if event["event"] == "founded":
            founders[event["cluster"]].append(event["machine"])
    for machines in founders.values():
        if len(machines) > 1:
            yield f"P5: the cluster was founded {len(machines)} times, on {', '.join(machines)}"


def secrets_kept(secrets, places):
    """P8. `places` has the text of each place where no secret may be."""
    forms = {form for secret in secrets for form in (secret, b64encode(secret.encode()).decode().rstrip("=")[:-1])}
    for place, text in places.items():
        if any(form in text for form in forms):
            yield f"P8: a secret is in the {place}"
