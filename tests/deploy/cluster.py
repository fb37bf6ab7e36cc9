"""A real Kubernetes control plane on loopback, without a kubelet."""

import json
import os
import secrets
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.processes import free_port, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
CONTROLLERS = (
    "job,garbagecollector,serviceaccount,namespace,ttl-after-finished,deployment,replicaset,"
    "persistentvolumeclaim-protection-controller"
)


def program(name):
    """The path of a program, without which the test is skipped."""
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH: run .ci/tools")


def site(folder, overlay, *components, settings=None, **more):
    """An operator's kustomization: an overlay, components, and their own settings."""
    kustomization = {
        "resources": [os.path.relpath(DEPLOY / "overlays" / overlay, folder)],
        "components": [os.path.relpath(DEPLOY / "components" / c, folder) for c in components],
    }
    if settings:
        literals = [f"{name}={value}" for name, value in settings.items()]
        more["configMapGenerator"] = [
            {"name": "labelsieve", "behavior": "merge", "literals": literals}
        ]
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization | more))
    return folder


def eventually(condition, what):
    """`wait_for`, at a pace that suits a condition which runs kubectl."""
    return wait_for(lambda: condition() or time.sleep(0.5), what)


@contextmanager
def background(log, *command):
    """A process that ends with the block. It inherits no proxy and no cloud credentials."""
    with log.open("w") as sink:
        process = subprocess.Popen(list(map(str, command)), env={}, stdout=sink, stderr=sink)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Cluster:
    """kubectl, as the administrator, in the namespace labelsieve."""

    def __init__(self, folder, port, token):
        self.folder, self.port = folder, port
        self.kubeconfig = folder / "admin.json"
        server = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        context = {"cluster": "test", "user": "test", "namespace": "labelsieve"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))

    def attempt(self, *args, body=None):
        return subprocess.run(
            [program("kubectl"), *map(str, args)],
            env={"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)},
            input=None if body is None else json.dumps(body),
            capture_output=True,
            text=True,
        )

    def kubectl(self, *args, body=None):
        done = self.attempt(*args, body=body)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, *args, body=None):
        return self.kubectl("apply", "--warnings-as-errors", *args, body=body)

    def get(self, resource, name):
        return json.loads(self.kubectl("get", resource, name, "-o", "json"))

    def list(self, resource, labels=""):
        return json.loads(self.kubectl("get", resource, "-l", labels, "-o", "json"))["items"]


@contextmanager
def control_plane(folder):
    """etcd, the API server and the controller manager, with the CRD established."""
    etcd, apiserver, manager, openssl, _ = map(
        program, ("etcd", "kube-apiserver", "kube-controller-manager", "openssl", "kubectl")
    )
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run([openssl, "genrsa", "-out", key], check=True, capture_output=True)
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    cluster = Cluster(folder, free_port(), token)
    with ExitStack() as stack:

        def start(path, *flags):
            stack.enter_context(background(folder / f"{Path(path).name}.log", path, *flags))

        start(
            etcd,
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            "--unsafe-no-fsync",
        )
        start(
            apiserver,
            f"--etcd-servers={clients}",
            f"--secure-port={cluster.port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        )
        eventually(lambda: not cluster.attempt("get", "--raw=/readyz").returncode, "the API")
        cluster.apply("-k", DEPLOY / "crds")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        # Started before the CRD, its garbage collector would be slow to hear of TuningJobs.
        start(
            manager,
            f"--kubeconfig={cluster.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        yield cluster
