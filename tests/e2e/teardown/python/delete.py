"""Deletes a namespace with one of the Python clients, and prints what that client sees."""

import asyncio
import sys


def with_kubernetes(name):
    from kubernetes import client, config

    config.load_kube_config()
    client.CoreV1Api().delete_namespace(name)


def with_kubernetes_asyncio(name):
    from kubernetes_asyncio import client, config

    async def delete():
        await config.load_kube_config()
        async with client.ApiClient() as api:
            await client.CoreV1Api(api).delete_namespace(name)

    asyncio.run(delete())


def with_kr8s(name):
    from kr8s.objects import Namespace

    Namespace.get(name).delete()


try:
    globals()[f"with_{sys.argv[1]}"](sys.argv[2])
    print("success")
except Exception as error:
    print(type(error).__name__, error)
