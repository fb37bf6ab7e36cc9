"""The Pods of an applied site, running on a `Node`."""

from functools import cached_property

from prometheus_client.parser import text_string_to_metric_families

from labelsieve.settings import Settings
from tests.deploy.node import http_get

COMPONENT = "app.kubernetes.io/component"


def metrics_text(pod):
    return http_get(f"http://{pod.host}:{pod.port('metrics')}/metrics")


def samples(pod):
    families = text_string_to_metric_families(metrics_text(pod))
    return [sample for family in families for sample in family.samples]


def metric(pod, name):
    """The sum of a metric's series."""
    return sum(sample.value for sample in samples(pod) if sample.name == name)


class Install:
    """`pods[component]` are the replicas, which `start` starts. Commands run in the `workbench`."""

    def __init__(self, node):
        self.node, self.cluster = node, node.cluster
        (self.credentials_job,) = self._take("credentials", 1)
        assert self.credentials_job.start().finish() == 0, self.credentials_job.log.read_text()
        specs = [deployment["spec"] for deployment in self.cluster.list("deployments")]
        replicas = {s["selector"]["matchLabels"][COMPONENT]: s["replicas"] for s in specs}
        self.pods = {name: self._take(name, count) for name, count in replicas.items()}
        node.publish_names()
        (self.workbench,) = self.pods.pop("workbench")
        self.servers = [pod for pods in self.pods.values() for pod in pods]
        self.data = node.claim("datasets")

    def start(self):
        for pod in (self.workbench, *self.servers):
            pod.start()
        for pod in self.servers:
            pod.wait_ready()
        return self

    def client(self):
        """The settings, by name, with which this machine calls the front door."""
        doors = ",".join(f"{pod.host}:{pod.port('grpc')}" for pod in self.pods["quality"])
        return {
            "server": f"ipv4:{doors}",
            "token": self.workbench.env["LABELSIEVE_TOKEN"],
            "tls_ca": str(self.workbench.mounts["/credentials"].source / "ca.crt"),
            "tls_server_name": "localhost",
        }

    def settings(self, **changes):
        return Settings(**self.client() | changes)

    @cached_property
    def demo(self):
        """The run folder that the example TuningJobs read, as the workbench names it."""
        self.workbench.exec("labelsieve", "demo", "--out", "demo")
        return "demo"

    def _take(self, component, count):
        pending = self.node.pending(f"{COMPONENT}={component}", count)
        return [self.node.take(manifest) for manifest in pending]
