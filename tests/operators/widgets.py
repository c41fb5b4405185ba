"""A kopf operator for the resource that $PLURAL names."""

import os

import kopf


@kopf.on.create("example.com", "v1", os.environ["PLURAL"])
def created(**_: object) -> None:
    pass
