"""Deletes a namespace with one of the Python clients: delete.py CLIENT NAMESPACE."""

import asyncio
import sys


def with_kubernetes(name: str) -> None:
    from kubernetes import client, config

    config.load_kube_config()
    client.CoreV1Api().delete_namespace(name)


def with_kubernetes_asyncio(name: str) -> None:
    from kubernetes_asyncio import client, config

    async def delete() -> None:
        await config.load_kube_config()
        async with client.ApiClient() as api:
            await client.CoreV1Api(api).delete_namespace(name)

    asyncio.run(delete())


def with_kr8s(name: str) -> None:
    from kr8s.objects import Namespace

    Namespace.get(name).delete()


globals()[f"with_{sys.argv[1]}"](sys.argv[2])
