"""The Prometheus metrics that services share. No label takes its values from a user's input."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)

CALLS = Counter("labelsieve_calls", "Finished calls.", ["service", "method", "code"])
CALL_SECONDS = Histogram(
    "labelsieve_call_seconds", "Duration of a call.", ["service", "method"], buckets=_SECONDS
)
ERRORS = Counter("labelsieve_errors", "Failed calls and items.", ["service", "reason"])
STAGE_SECONDS = Histogram(
    "labelsieve_stage_seconds", "Duration of a stage.", ["service", "stage"], buckets=_SECONDS
)
IMAGES = Counter("labelsieve_images", "Images embedded.", ["service"])
BATCH_SIZE = Histogram(
    "labelsieve_batch_size",
    "Images in a model batch.",
    ["service"],
    buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256, 512),
)
QUEUE_DEPTH = Gauge("labelsieve_queue_depth", "Items waiting for a worker.", ["service"])
ENGINE = Gauge(
    "labelsieve_engine_info",
    "1 for the engine in use.",
    ["service", "engine", "device", "precision"],
)
LABELS = Counter("labelsieve_labels_screened", "Labels screened.", ["segment"])
FLAGGED = Counter("labelsieve_labels_flagged", "Labels found more likely wrong than right.")
