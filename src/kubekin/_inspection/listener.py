"""The debug listener, which answers `kubekin explain`. It changes nothing."""

import ipaddress
from urllib.parse import urlsplit

import msgspec

from kubekin._errors import KubekinError
from kubekin._inspection.explanation import explain
from kubekin._inspection.history import History
from kubekin._runtime.instance import Instance
from kubekin._runtime.listener import Listener, Request, Response, ask
from kubekin._runtime.options import Address

_PATIENCE = 10.0


def debug_address(text: str) -> Address:
    """With no host it is loopback, since the listener asks nobody who they are."""
    address = Address.parse(text, "--debug-listen")
    return address._replace(host=address.host or "127.0.0.1")


def add_debug_listener(instance: Instance, address: Address) -> History:
    history = History(instance.engine)

    def answer(request: Request) -> Response:
        if not _is_for(address, request.headers.get("host", "")):
            return Response(403, f"the debug listener answers only to localhost and {address.host}")
        name, namespace = request.query.get("name", ""), request.query.get("namespace")
        try:
            loop = instance.probes.loop
            found = ask(loop, lambda: explain(instance.engine, history, name, namespace), _PATIENCE)
        except KubekinError as error:
            return Response(422, str(error))
        except TimeoutError:
            return Response(
                503, "the operator is too busy to answer: a function may be blocking it"
            )
        return Response(200, msgspec.json.encode(found), "application/json")

    instance.listeners.append(Listener(address, {"/explain": answer}))
    return history


def _is_for(address: Address, host: str) -> bool:
    """A web page can point a name of its own at this address, and would then read the answers."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name in ("localhost", address.host.lower()):
            return True
        return ipaddress.ip_address(name).is_loopback or address.host in ("0.0.0.0", "::")
    except ValueError:
        return False
