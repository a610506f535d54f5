"""A kopf operator. Its cleanup of a Widget takes `spec.seconds`, and then needs a Secret and a token."""

import time
from typing import Any

import kopf
from kubernetes import client, config

STUCK = {"stuck": "true"}


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    # Neither is allowed by a Role for one namespace.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    config.load_kube_config()


@kopf.on.delete("widgets.test.orderly.dev", labels={"stuck": kopf.ABSENT}, backoff=1)
def clean_up(spec: kopf.Spec, namespace: str, logger: kopf.Logger, **_: Any) -> None:
    time.sleep(spec["seconds"])
    core = client.CoreV1Api()
    try:
        core.create_namespaced_service_account_token("default", namespace, {"spec": {"audiences": []}})
        core.read_namespaced_secret(spec["secretRef"]["name"], namespace)
    except client.ApiException as error:
        raise kopf.TemporaryError(f"no credentials: {error.reason}", delay=5) from error
    logger.info("The cleanup is done.")


@kopf.on.create("v1", "secrets", labels=STUCK)
def note(**_: Any) -> None:
    """With a handler for changes, kopf copies the Secret's data into an annotation."""


@kopf.on.delete("v1", "secrets", labels=STUCK)
@kopf.on.delete("widgets.test.orderly.dev", labels=STUCK)
def erase(**_: Any) -> None:
    raise kopf.TemporaryError("the bucket is not empty", delay=1)
