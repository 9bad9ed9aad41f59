"""What the debaters do in phases 1, 2 and 4."""

from collections.abc import Sequence
from typing import Any

from appliance.domain import Claim, Evidence, Exhibit, Scores, Stance, Turn, ranked
from appliance.protocols import wording
from appliance.protocols.claims import claim_of, look_closely
from appliance.protocols.examination import Examination
from appliance.protocols.forms import plan_form
from appliance.protocols.panel import Call, Panel
from appliance.protocols.stances import moves_of, picture_for, stances_of
from appliance.tools.look import Look
from appliance.vision.exhibits.build import strongest
from appliance.vision.exhibits.wording import listed

STATED = ("classifier", "uncertainty")  # tools whose results the stances state already
Stances = dict[str, Stance]  # by role


def briefing(
    panel: Panel, evidence: Sequence[Evidence] = (), heard: Sequence[Turn] = (), **more: Any
) -> dict[str, Any]:
    """The values of a debate prompt. A failed tool has nothing to say."""
    usable = [item for item in evidence if item.status == "ok"]
    return {"context": panel.look.case.context, "evidence": usable, "heard": heard, **more}


def plan(panel: Panel, roles: Sequence[str]) -> dict[str, list[Evidence]]:
    """Phase 1: each role chooses tools, and gets their results. No other tool runs."""
    offers = _offers(panel, roles)
    calls = {
        role: (Call(role, "debate_plan", briefing(panel, offered=offer)), plan_form(list(offer)))
        for role, offer in offers.items()
        if len(offer) > 1
    }
    plans = dict(zip(calls, panel.ask(list(calls.values()), sees=False), strict=True))
    chosen = {}
    for role in roles:
        picked = plans[role].value.tools if role in plans else offers[role]
        wanted = [*panel.roles[role].always, *picked]
        chosen[role] = panel.tools.use_all(wanted, _second_picture(panel, role))
        if chosen[role]:
            names = [f"{item.tool.replace('_', ' ')} ({item.id})" for item in chosen[role]]
            turn = Turn(
                role=role,
                phase=1,
                text=f"I ask for {listed(names)}.",
                cites=tuple(item.id for item in chosen[role]),
                tokens=plans[role].tokens if role in plans else 0,
                trusted=True,
            )
            panel.record(turn, sees=False)
    return chosen


def _offers(panel: Panel, roles: Sequence[str]) -> dict[str, dict[str, str]]:
    """The tools that each role may choose from. Two roles are not offered one for one picture."""
    offers = {}
    taken = {tool for role in roles for tool in panel.roles[role].always}
    for role in sorted(roles, key=lambda role: picture_for(panel.look, role) is None):
        tools = panel.roles[role].tools
        if not _second_picture(panel, role):
            tools = tuple(tool for tool in tools if tool not in taken)
            taken.update(tools)
        offers[role] = panel.tools.purposes(tools)
    return offers


def _second_picture(panel: Panel, role: str) -> Look | None:
    """A role's picture, unless that is the leading one, on which tools run by default."""
    picture = picture_for(panel.look, role)
    return None if picture is panel.pictures[0] else picture


def read_alone(
    panel: Panel, examination: Examination, chosen: dict[str, list[Evidence]]
) -> tuple[Stances, dict[str, Scores]]:
    """Phase 2: each role speaks for its own readers, and hears nobody.

    Returns the stances, and the scores of those roles whose model may give any.
    """
    look = panel.look
    votes = vote(panel, {role: briefing(panel, evidence) for role, evidence in chosen.items()})
    stances = {each.role: each for each in stances_of(look) if each.role in chosen}
    for role, stance in stances.items():
        said = [wording.opening(panel.task, stance, look.case.context, moves_of(look))]
        if role in votes:
            stance = stances[role] = _voted(stance, votes[role])
            said.append(f"I myself lean to {_leaning(panel, votes[role])}.")
        exhibits = presented(panel, examination, stance)
        said += [wording.presentation(panel.task, each, stance.label) for each in exhibits]
        cited = [
            item
            for item in chosen[role]
            if item.status == "ok" and item.id not in panel.tools.found_nothing
        ]
        said += [item.summary for item in cited if _adds_something(panel, item)]
        turn = Turn(
            role=role,
            phase=2,
            text=wording.speech(*said),
            label=stance.label,
            claims=_claims(panel, stance, exhibits),
            scores=votes.get(role) or stance.scores or None,
            cites=tuple(item.id for item in cited),
            mentions=tuple(each.id for each in exhibits),
            trusted=True,
        )
        panel.record(turn, role in votes and panel.sees(role))
    return stances, votes


def _adds_something(panel: Panel, evidence: Evidence) -> bool:
    """Whether a tool's result has been said neither by a stance nor by another role."""
    more_classifiers = evidence.tool == "classifier" and panel.services.settings.classifiers
    if evidence.tool in STATED and not more_classifiers:
        return False
    cited = {key for turn in panel.turns if turn.phase == 2 for key in turn.cites}
    return all(x.summary != evidence.summary for x in panel.tools.evidence if x.id in cited)


def presented(panel: Panel, examination: Examination, stance: Stance) -> list[Exhibit]:
    """The strongest standing exhibits of a role's own picture, for its view and against it."""
    picture = picture_for(panel.look, stance.role)
    if not (picture and stance.label):
        return []
    standing = [each for each in examination.standing() if each in picture.exhibits]
    return [each for each in strongest(standing, stance.label) if each]


def _claims(panel: Panel, stance: Stance, exhibits: Sequence[Exhibit]) -> tuple[Claim, ...]:
    """A claim for each exhibit. Before a commissioning, the measurements that fit stand in."""
    picture = picture_for(panel.look, stance.role)
    letter = stance.role[0].upper()
    if picture and stance.label and not picture.argument_scores:
        serious = panel.task.label(stance.label).serious
        fitting = [each for each in picture.measurements if each.marked == serious]
        return tuple(
            claim_of(panel, item, stance.label, f"{letter}{number}")
            for number, item in enumerate(fitting, 1)
        )
    claims = []
    for number, exhibit in enumerate(exhibits, 1):
        seen = look_closely(panel, stance.role, exhibit) if number == 1 else ""
        claims.append(claim_of(panel, exhibit, exhibit.favours, f"{letter}{number}", seen))
    return tuple(claims)


def challenge(panel: Panel, examination: Examination, role: str, number: int) -> Turn | None:
    """One round of phase 4: a role challenges an exhibit for the likeliest label.

    Returns None if there is none left to challenge.
    """
    if not (items := examination.open_to_challenge(ranked(panel.look.scores)[0])):
        return None
    # A model that cannot read evidence chooses no better for being given it.
    reads = panel.services.passed(role, "reading")
    values = briefing(panel, panel.tools.evidence, heard(panel)) if reads else briefing(panel)
    call = Call(role, "debate_challenge", values | {"items": items}, seed=number)
    ((outcome, tokens),) = examination.challenge([call])
    exhibit = examination.exhibits[outcome.exhibit]
    claim = claim_of(panel, exhibit, exhibit.favours, f"C{number}")
    turn = Turn(
        role=role,
        phase=4,
        round=number,
        text=wording.challenged(panel.task, exhibit, outcome),
        claims=(claim,),
        rulings=(examination.rule(claim),),
        challenge=outcome,
        set_aside=examination.newly_set_aside(),
        mentions=(exhibit.id,),
        tokens=tokens,
        trusted=True,
    )
    return panel.record(turn, sees=False)


def answer(
    panel: Panel,
    examination: Examination,
    stance: Stance,
    before: Sequence[Exhibit],
    voted: Scores | None,
    number: int,
) -> Stance:
    """After a challenge, a role replaces an exhibit that it has lost, or changes its vote.

    `before` has the exhibits that it presented until then.
    """
    said = []
    if voted and ranked(voted)[0] != stance.label:
        stance = _voted(stance, voted)
        said.append(f"Having heard that, I lean to {_leaning(panel, voted)}.")
    new = [each for each in presented(panel, examination, stance) if each not in before]
    for lost in (each for each in before if each not in examination.standing()):
        title = panel.task.label(lost.favours).title
        said.append(f"I withdraw {lost.id}.")
        said.append("" if new else f"I have no other evidence for {title}.")
    said += [wording.presentation(panel.task, each, stance.label, now=True) for each in new]
    if said:
        letter = stance.role[0].upper()
        claims = tuple(claim_of(panel, x, x.favours, f"{letter}-{x.id}") for x in new)
        turn = Turn(
            role=stance.role,
            phase=4,
            round=number,
            text=wording.speech(*said),
            label=stance.label,
            claims=claims,
            rulings=tuple(map(examination.rule, claims)),
            scores=voted,
            mentions=tuple(each.id for each in new),
            trusted=True,
        )
        panel.record(turn, bool(voted) and panel.sees(stance.role))
    return stance


def heard(panel: Panel) -> list[Turn]:
    """What the debaters have said of the case so far."""
    return [turn for turn in panel.turns if turn.phase in (2, 4)]


def vote(panel: Panel, values: dict[str, dict[str, Any]]) -> dict[str, Scores]:
    """Have each qualified role score the labels, with the picture that it speaks for."""
    votes = {}
    for role in filter(panel.votes, values):
        picture = (picture_for(panel.look, role) or panel.look).case.picture
        call = Call(role, "debate_vote", values[role])
        (votes[role],) = panel.choose([call], panel.task.labels, panel.sees(role) and picture)
    return votes


def _voted(stance: Stance, scores: Scores) -> Stance:
    return stance.replace(label=ranked(scores)[0], none_of_these=False)


def _leaning(panel: Panel, scores: Scores) -> str:
    return wording.scored(panel.task, ranked(scores)[0], scores)
