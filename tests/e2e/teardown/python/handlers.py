"""A kopf operator whose cleanup always fails."""

import kopf


@kopf.on.create("secrets")
def note(**_):
    pass


@kopf.on.delete("secrets")
@kopf.on.delete("widgets")
def erase(**_):
    raise kopf.TemporaryError("the bucket is not empty", delay=1)
