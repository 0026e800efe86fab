"""A subject's run: the reads of `Run`, and the claims that it declares."""

from typing import Any

from kubekin._cache.entry import SECRET, Key
from kubekin._cache.view import View
from kubekin._engine.children.claim import KEEP, ChildClaim, claim_for, is_addressable, name_of
from kubekin._engine.fieldset import Path
from kubekin._engine.output import Address, Observation, Output
from kubekin._engine.redaction import redact, redact_conditions
from kubekin._engine.reports import Notice, Ref
from kubekin._engine.run import Run
from kubekin._engine.status.claim import StatusClaim
from kubekin._engine.status.layout import is_untracked, names_in
from kubekin._engine.status.values import fitted
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, Resource, info_of, kind_of
from kubekin._model.wire import to_wire


class Evaluation(Run):
    __slots__ = ("output", "subject")

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject.controller, subject, subject.namespace)
        self.subject = subject
        self.output = Output()

    def own_object(self) -> Any:
        view, key = self.controller.subject_view, self.subject.key
        assert view is not None and not isinstance(key, str)
        if key in view.misfits and not (self.subject.terminating and key in view.objects):
            raise self.blocked("an edit that makes it fit its model")
        if view.kind == SECRET:
            self.secrets.append(view.objects[key])
        return view.objects[key]

    def own(self, obj: Any, **options: bool) -> tuple[Address, ChildClaim]:
        self.require_open()
        model = model_of(obj)
        view = self._owned(model)
        document = to_wire(obj)
        if view.kind == SECRET:
            self.secrets.append(obj)
            _refuse_text_as_data(obj)
        address = self._child_address(view, model, *name_of(document, view.kind))
        if not is_addressable(address[1]):
            raise KubekinError(f"{'/'.join(map(repr, address[1]))} cannot name a {view.kind.kind}")
        has_status = view.resource is None or view.resource.has_status
        claim = claim_for(document, view.kind, address[1], has_status=has_status, **options)
        if self.output.children.setdefault(address, claim) not in (claim, KEEP):
            raise KubekinError(
                f"{Ref(address[0], *address[1])} is declared twice, with different content"
            )
        self.output.children[address] = claim
        return address, claim

    def keep(self, model: Model, name: str, namespace: str | None) -> None:
        self.require_open()
        address = self._child_address(self._owned(model), model, name, namespace)
        self.output.children.setdefault(address, KEEP)

    def claim_status(
        self, obj: Any, status: Any, *, force: bool, within: tuple[str, str] | None = None
    ) -> Address:
        self.require_open()
        controller = self.controller
        ref, generation = identity_of(obj, "status")
        if ref.kind not in controller.status:
            raise KubekinError(
                f"{controller.name!r} writes the status of {ref.kind.kind}, which it does not "
                "declare: add it to status=[...]"
            )
        view = controller.status[ref.kind][0]
        self.require_watched(view, ref.namespace)
        layout = controller.layout(ref.kind)
        given = to_wire(status)
        if not isinstance(given, dict):
            raise KubekinError(f"a status must be a Struct or a dict, not {status!r}")
        if self.secrets:
            redact_conditions(given, self.secrets)
        if within is not None:
            given = {within[0]: [{**layout.entry_named(*within), **given}]}

        unknown: list[str] = []
        known = fitted({"status": given}, layout.root, "", generation, unknown).get("status", {})
        for where in unknown:
            controller.engine.rediscover(ref.kind)
            controller.say_once(
                f"the schema of {ref.kind} has no {where[1:]}, so it is not written: "
                "add it to the CRD, or stop setting it"
            )
        values = layout.pieces(known)
        if within is not None:
            values = {path: value for path, value in values.items() if len(path) > 3}
        if ref.uid != self.subject.uid and controller.is_subject_kind(ref.kind):
            controller.claims_on_peers = True
        self._ask_for_markers(ref.kind, values)
        paths = frozenset(values) if force or within else frozenset()
        claim = StatusClaim(
            ref.uid, values, paths if force else frozenset(), paths if within else frozenset()
        )
        address = (ref.kind, (ref.namespace, ref.name))
        earlier = self.output.statuses.get(address)
        self.output.statuses[address] = claim if earlier is None else earlier.under(claim)
        return address

    def event(self, on: Any, reason: str, message: str, *, warning: bool) -> None:
        self.require_open()
        about = self.subject.ref if on is None else identity_of(on, "an Event")[0]
        if about is None:
            raise KubekinError("this subject is not an object: say what the Event is about, on=...")
        if not isinstance(reason, str) or not reason:
            raise KubekinError(f"an Event needs a reason, such as 'Published', not {reason!r}")
        reason, message = redact(reason, self.secrets), redact(str(message), self.secrets)
        self.output.events[Notice(about, self.controller.name, reason, message, warning)] = None

    def outcome(self, address: Address, claim: ChildClaim | None, aspect: str) -> Any:
        """Read a part of a write's outcome; a status has no `claim` here."""
        self.require_open()
        target = self.controller.targets(children=claim is not None).get(address)
        if target is not None:
            seen = target.outcome(self.subject, claim, aspect)
        else:
            seen = None if aspect == "error" else False
        observed = self.output.observed
        observed.setdefault((claim is not None, address), Observation(claim)).seen[aspect] = seen
        return seen

    def _owned(self, model: Model) -> View:
        kind = kind_of(model)
        view = self.controller.owned.get(kind)
        if view is None:
            raise KubekinError(
                f"{self.controller.name!r} makes a {kind.kind}, which it does not declare: "
                "add it to owns=[...]"
            )
        return view

    def _child_address(
        self, view: View, model: Model, name: str, namespace: str | None
    ) -> tuple[Kind, Key]:
        if view.resource is None:
            # Go by the model until discovery says otherwise, so that the error can be read.
            self.track(view.kind)
            if isinstance(model, Kind):
                if not (namespace or self.namespace):
                    return view.kind, ("", name)
            elif not info_of(model).namespaced:
                return view.kind, ("", name)
        return view.kind, (self.place(view, name, namespace), name)

    def _ask_for_markers(self, kind: Kind, values: dict[Path, Any]) -> None:
        controller = self.controller
        layout = controller.layout(kind)
        for path, value in values.items():
            if is_untracked(path) and not layout.is_marked(path, value):
                names = names_in(path)
                marker = layout.markers.get(names)
                field = marker.field if marker else "type" if "type" in value else "controllerName"
                entries = {".".join((*names, field)): value.get(field)}
                controller.say_once(
                    f"the server does not record who wrote each entry of status.{'.'.join(names)} "
                    f"of {kind.kind}, so a claim that ends during a restart would stay: declare "
                    f"status=[Watch({kind.kind}, entries={entries!r})]"
                )


def _refuse_text_as_data(secret: Any) -> None:
    """Text would be sent as if it were base64 already, and so might be stored as other bytes."""
    if type(secret).__module__ == "kubekin.models.core_v1":
        for name, value in (secret.data or {}).items():
            if isinstance(value, str):
                raise KubekinError(f"data[{name!r}] of a Secret must be bytes; text is string_data")


def model_of(obj: Any) -> Model:
    if isinstance(obj, Resource):
        return type(obj)
    if not isinstance(obj, dict):
        shown = f"the class {obj.__name__}" if isinstance(obj, type) else f"a {type(obj).__name__}"
        raise KubekinError(f"expected an object (a Resource or a dict), not {shown}")
    api_version, kind = obj.get("apiVersion"), obj.get("kind")
    if not isinstance(api_version, str) or not isinstance(kind, str):
        raise KubekinError("an object given as a dict needs 'apiVersion' and 'kind'")
    return Kind(api_version, kind)


def identity_of(obj: Any, purpose: str) -> tuple[Ref, int | None]:
    """Which object this is, and its generation."""
    kind = kind_of(model_of(obj))
    if isinstance(obj, Resource):
        meta = obj.metadata
        ref, generation = Ref(kind, meta.namespace, meta.name, meta.uid), meta.generation
    else:
        given: Json = obj.get("metadata") or {}
        ref = Ref(kind, given.get("namespace", ""), given.get("name", ""), given.get("uid", ""))
        generation = given.get("generation")
    if not ref.uid:
        raise KubekinError(
            f"{purpose} needs an object that was read from the cluster, and {ref} has no UID: "
            "use the subject, or what ctx.get, ctx.list or a child's .live gives"
        )
    return ref, generation
