"""Which of a child's claimants holds it, which share it, and which must wait."""

from typing import TYPE_CHECKING, NamedTuple

from kubekin._engine.children.acceptance import meets
from kubekin._engine.children.adoption import names_as_owner
from kubekin._engine.children.claim import KEEP, ChildClaim
from kubekin._engine.children.holding import Holding, Live, holding_for
from kubekin._engine.children.standing import Standing, standing_of
from kubekin._engine.reports import Problem
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request

if TYPE_CHECKING:
    from kubekin._engine.children.target import ChildTarget


class Arrangement(NamedTuple):
    holder: Subject
    claim: ChildClaim
    holding: Holding


def arrange(
    target: "ChildTarget", holder: Subject, live: Live | None
) -> Arrangement | Request | None:
    """The content and marks to write; or a read that must come first; or None, to wait."""
    claim = target.claims[holder]
    silent = claim is KEEP  # the holder has not said what it wants
    if live and live.is_ours and live.holder_mark != holder.mark and live.owner is not None:
        standing = standing_of(target, live)
        if isinstance(standing, Request):
            return standing
        if not _is_free(target, standing) and not names_as_owner(live, holder):
            if not isinstance(standing, Subject):
                target.held_by_another(str(live.owner))
                return None
            holder, silent = standing, True
    if silent:
        assert live is not None
        met = (c for c in target.claims.values() if c is not KEEP and meets(c, live))
        if (claim := next(met, KEEP)) is KEEP:
            target.held_by_another(str(holder))
            return None

    sharers = [holder, *_sharers(target, holder, claim, live)]
    losers = target.claims.keys() - sharers
    if losers and target.others_are_deciding():
        return None
    target.holder = holder
    message = f"{target.ref} is held by {holder}, which declares other content"
    taken = Problem("NameTaken", message, target.view.kind)
    target.refuse({s: taken for s in losers if target.claims[s] is not KEEP})

    # A sharer that has not run yet must lose neither its reference nor its option.
    unheard = live is not None and bool(live.shared) and not target.controller.informed
    outlive = any(target.claims.get(subject, KEEP).outlive for subject in sharers)
    outlive = outlive or (live is not None and (silent or unheard) and live.outlives)
    holding = holding_for(sharers, target.key, outlive=outlive)
    if live is not None and unheard:
        target.controller.parked[target] = None
        holding = live.widened(holding)
    return Arrangement(holder, claim, holding)


def elect(target: "ChildTarget", live: Live | None) -> Subject:
    marked = target.controller.by_mark.get(live.holder_mark) if live else None
    if marked is not None and marked in target.claims:
        return marked
    active = [s for s, claim in target.claims.items() if claim is not KEEP] or list(target.claims)
    return target.holder if target.holder in active else min(active, key=lambda s: s.rank)


def _sharers(
    target: "ChildTarget", holder: Subject, claim: ChildClaim, live: Live | None
) -> list[Subject]:
    shared = live is not None and live.shared is not None
    sharers = (
        subject
        for subject, other in target.claims.items()
        if subject is not holder and (other.digest == claim.digest or (other is KEEP and shared))
    )
    return sorted(sharers, key=lambda subject: subject.rank)


def _is_free(target: "ChildTarget", standing: Subject | Standing) -> bool:
    if not isinstance(standing, Subject):
        return standing in (Standing.GONE, Standing.UNSELECTED)
    standing.parked[target] = None
    return standing.known or standing.terminating
