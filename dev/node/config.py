"""The node's daemons and their configuration files."""

import datetime
import ipaddress
import json
import secrets
from base64 import b64encode
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dev import CACHE
from dev.tools import get_program

STATE = CACHE / "node"
KUBECONFIG = STATE / "kubeconfig"
NAME = "node"
ADDRESS = "10.244.0.1"
"""The address at which Pods reach the node and the servers that tests start."""
PAUSE_IMAGE = "localhost/pause:1"

_POD_CIDR = "10.244.0.0/16"
_CLIENT_FLAGS = "--kubeconfig=kubeconfig --kube-api-qps=300 --kube-api-burst=600"
_SINGLE_INSTANCE_FLAGS = "--leader-elect=false --secure-port=0"
# A stage starts once the previous stage is ready. The paths are relative to STATE.
STAGES = [
    {
        "etcd": "--data-dir=/run/etcd",
        "containerd": "--config=containerd.toml",
        "kube-apiserver": f"""
            --etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS} --cert-dir=/run/apiserver
            --tls-cert-file=node.crt --tls-private-key-file=node.key --token-auth-file=tokens.csv
            --authorization-mode=RBAC --enable-admission-plugins=OwnerReferencesPermissionEnforcement
            --service-account-key-file=node.key --service-account-signing-key-file=node.key
            --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16
            --kubelet-preferred-address-types=InternalIP --profiling=false
            --audit-policy-file=audit.json --audit-log-path=log/audit.jsonl --audit-log-maxsize=10000""",
    },
    {
        "kube-controller-manager": f"""
            {_CLIENT_FLAGS} {_SINGLE_INSTANCE_FLAGS}
            --service-account-private-key-file=node.key --root-ca-file=node.crt
            --use-service-account-credentials --flex-volume-plugin-dir=/run/volume-plugins""",
        "kube-scheduler": f"{_CLIENT_FLAGS} {_SINGLE_INSTANCE_FLAGS}",
        "kube-proxy": f"""
            --kubeconfig=kubeconfig --proxy-mode=iptables --cluster-cidr={_POD_CIDR}
            --iptables-min-sync-period=200ms --conntrack-max-per-core=0 --oom-score-adj=0""",
        "kubelet": f"--kubeconfig=kubeconfig --config=kubelet.json --node-ip={ADDRESS}",
        "coredns": "-conf=Corefile",
    },
]
PROGRAMS = [
    *(name for stage in STAGES for name in stage),
    *("/usr/lib/cni/bridge", "busybox", "conntrack", "ctr", "ip", "iptables", "pgrep", "runc"),
]

_CONTAINERD = f"""
version = 2
root = "{STATE}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# The container or virtual machine that hosts the node may allow neither.
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{STATE}/cni" }}
"""
_COREFILE = """. {
    kubernetes cluster.local {
        kubeconfig kubeconfig
        ttl 0
    }
}
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # Only the sealed network can reach the kubelet.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "maxPods": 250,
    "volumePluginDir": "/run/volume-plugins",
    # A garbage-collected image could not be pulled again, and the host manages its own disk space.
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "100Mi"},
}
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": _POD_CIDR, "dataDir": "/run/ipam"},
        }
    ],
}
# Logs the operator's API requests.
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts:releasegate-system"]}],
}


def write_config_files() -> None:
    certificate, key = _generate_certificate()
    token = secrets.token_hex()
    files: dict[str, Any] = {
        "node.crt": certificate,
        "node.key": key,
        "tokens.csv": f"{token},admin,admin,system:masters\n",
        "kubeconfig": _build_kubeconfig(certificate, token),
        "containerd.toml": _CONTAINERD,
        "Corefile": _COREFILE,
        "kubelet.json": _KUBELET,
        "cni/pods.conflist": _NETWORK,
        "audit.json": _AUDIT,
        "stages.json": [
            {name: [str(get_program(name)), *flags.split()] for name, flags in stage.items()}
            for stage in STAGES
        ],
    }
    STATE.mkdir(mode=0o700, parents=True)
    for directory in ("cni", "log"):
        (STATE / directory).mkdir()
    for name, content in files.items():
        (STATE / name).write_text(content if isinstance(content, str) else json.dumps(content))


def _build_kubeconfig(certificate: str, token: str) -> dict[str, Any]:
    server = {
        "server": f"https://{ADDRESS}:6443",
        "certificate-authority-data": b64encode(certificate.encode()).decode(),
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": NAME, "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": "admin"}}],
        "current-context": NAME,
    }


def _generate_certificate() -> tuple[str, str]:
    """A self-signed certificate for the API server, and its key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, NAME)])
    now = datetime.datetime.now(datetime.UTC)
    hosts = [
        x509.DNSName("kubernetes.default.svc"),
        *(x509.IPAddress(ipaddress.ip_address(address)) for address in (ADDRESS, "10.96.0.1", "127.0.0.1")),
    ]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem).decode(), private.decode()
