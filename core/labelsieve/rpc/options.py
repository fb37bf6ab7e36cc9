"""Transport options. Both ends are set here together, because they must agree."""

import os

from labelsieve.limits import LIMITS

# gRPC's core otherwise prints a line whenever a server stops or a connection is renewed.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

Options = list[tuple[str, int | str]]

_KEEPALIVE_MS = 30_000
_BOTH: Options = [
    ("grpc.max_receive_message_length", LIMITS["message_bytes"]),
    ("grpc.keepalive_time_ms", _KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]

SERVER: Options = [
    *_BOTH,
    ("grpc.http2.min_ping_interval_without_data_ms", _KEEPALIVE_MS // 2),
    # A request that has not been asked for is buffered up to its window, which probing would grow.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
    # Otherwise a second server binds a taken port without an error.
    ("grpc.so_reuseport", 0),
    # Clients find new replicas only when they reconnect. Open streams get unlimited grace.
    ("grpc.max_connection_age_ms", 120_000),
]

CLIENT: Options = [
    *_BOTH,
    # The default policy sends every call to one replica.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.dns_min_time_between_resolutions_ms", 2_000),
]
