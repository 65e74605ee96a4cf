"""A stand-in Talos node. It speaks the real API to the real talosctl, and runs the real etcd and Kubernetes."""
