"""A two-node Ray cluster that communicates only over loopback."""

import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

WORKER_CPUS = 2
# The head node has an extra CPU for the tasks that read files.
HEAD_CPUS = WORKER_CPUS + 1


class TwoNodeCluster:
    def __init__(self, cluster):
        self._cluster = cluster
        self.worker = cluster.add_node(num_cpus=WORKER_CPUS)

    def kill_worker(self):
        self._cluster.remove_node(self.worker, allow_graceful=False)

    def replace_worker(self):
        self.worker = self._cluster.add_node(num_cpus=WORKER_CPUS)


@contextmanager
def start_cluster():
    """Call it before Ray is imported, as Ray reads some environment variables on import."""
    with (
        pytest.MonkeyPatch.context() as patch,
        # The path must be short, as it contains Unix sockets.
        tempfile.TemporaryDirectory(prefix="ray") as home_directory,
        socket.create_server(("127.0.0.1", 0)) as telemetry_sink,
    ):
        # With telemetry disabled, Ray still reports that fact, and queries cloud metadata services
        # unless this file names the provider.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "HOME": home_directory,
            "no_proxy": "127.0.0.1,localhost",
            "RAY_TMPDIR": home_directory,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{telemetry_sink.getsockname()[1]}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
        }
        for name, value in environment.items():
            patch.setenv(name, value)

        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(
                num_cpus=HEAD_CPUS,
                include_dashboard=False,
                _system_config={"health_check_period_ms": 500, "enable_worker_prestart": False},
            )
            nodes = TwoNodeCluster(cluster)
            ray.init(cluster.address)
            yield nodes
        finally:
            ray.shutdown()
            cluster.shutdown()
