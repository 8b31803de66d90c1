"""A Ray cluster on loopback with room for two workers. It lives until its input is closed."""

import os
import sys
import tempfile

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then takes 127.0.0.1 for its address, and does not look for an outside one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_memory_monitor_refresh_ms": "0",
}


def main():
    os.environ.update(ENVIRONMENT)
    import ray
    from ray._private.node import Node

    # Even with the dashboard and the statistics off, this process asks cloud metadata addresses.
    assert Node.start_api_server
    Node.start_api_server = lambda *args, **kwargs: None
    # Not under pytest's folder, whose name is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        cluster = ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            object_store_memory=100 * 2**20,
            include_dashboard=False,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        print(cluster.address_info["gcs_address"], folder, flush=True)
        sys.stdin.read()
        ray.shutdown()


if __name__ == "__main__":
    main()
