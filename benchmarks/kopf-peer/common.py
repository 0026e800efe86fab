"""Settings and a client for both kopf operators.

kopf has no client for children. Plain aiohttp is the cheapest, so its choice costs kopf nothing.
"""

import base64
import ssl

import aiohttp
import kopf

WORKERS = 16  # as many writes of children in flight as kubekin allows


def set_up(settings: kopf.OperatorSettings) -> aiohttp.ClientSession:
    settings.posting.enabled = False  # the other contenders record no Events either
    login = kopf.login_with_kubeconfig(settings=settings)
    tls = ssl.create_default_context(cadata=base64.b64decode(login.ca_data).decode())
    return aiohttp.ClientSession(
        login.server,
        headers={"Authorization": f"Bearer {login.token}"},
        connector=aiohttp.TCPConnector(ssl=tls, limit=WORKERS),
        raise_for_status=True,
    )
