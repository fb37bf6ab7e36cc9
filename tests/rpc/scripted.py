"""A stand-in service, which shows what every service gets from the server."""

import threading

from labelsieve.rpc.service import Service
from labelsieve.v1 import quality_pb2 as pb


class Scripted(Service):
    """Raises the next of `failures`, if any, and otherwise echoes once `gate` is open."""

    descriptor = pb.DESCRIPTOR.services_by_name["LabelQuality"]

    def __init__(self, *failures):
        self.failures, self.alive, self.entered = list(failures), True, []
        self.gate = threading.Event()
        self.gate.set()

    def ScoreLabels(self, request, context):
        if self.failures:
            raise self.failures.pop(0)
        self.entered.append(context)
        self.gate.wait()
        return pb.ScoreLabelsResponse(notes=[request.profile])

    def AuditDataset(self, requests, context):
        for request in requests:
            yield pb.AuditDatasetResponse(overview={"notes": [request.save_profile]})

    def healthy(self):
        return self.alive
