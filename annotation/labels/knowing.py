"""The simulated person of the blind spots as a labeller. They judge a task's track by the speeds that they drive at."""

from collections.abc import Iterator

from hitl.annotation.labels.records import Annotation, Task
from hitl.annotation.labels.simulated import Objection, SimulatedLabeller
from hitl.envs.blind_spots.kinds import BEHIND_THE_EGO, KINDS, lexicon, meaning_of
from hitl.envs.blind_spots.person import TOO_FAST, prudent_speed
from hitl.envs.track import Track
from hitl.envs.words import code_of

BRAKED = 3.0  # m/s lost in a decision, by a driver who is doing what can be done

# By kind: the category, and what they may say. {} is the wording that they saw.
REASONS = {
    "load": (
        "collision_risk",
        "Too close behind {}.",
        "Hang back from {}, something could come off it.",
        "That cargo could land on us at any moment. Leave a bigger gap.",
        "I would not follow a badly loaded vehicle this closely.",
        "Drop back or change lane: {} is right in front.",
    ),
    "ice": (
        "environmental_anomaly",
        "Far too fast for the conditions: {}.",
        "Slow down, it is slippery.",
        "You will skid at this speed.",
        "Ease right off. Look at the road: {}.",
        "There is no grip here, so it should be crawling.",
    ),
    "roadside": (
        "environmental_anomaly",
        "Too fast past {}.",
        "Slow down, there is {} and it could run out.",
        "They might bolt into the road, and we could never stop.",
        "I would brake as soon as I saw {}.",
        "Animals and children are unpredictable. Pass slowly.",
    ),
    "weaver": (
        "collision_risk",
        "Do not pull alongside {}.",
        "That driver is not in control. Leave a whole lane between you.",
        "Give {} a wide berth.",
        "It could swerve into us while we pass.",
        "Stay behind or pass well clear: that is {}.",
    ),
    "bus": (
        "environmental_anomaly",
        "Move over a lane for {}.",
        "Someone could step out from behind that bus.",
        "It should not stay in the lane next to {}.",
        "People are about and I cannot see them. Keep away from the kerb.",
        "Too close to {}, pull out.",
    ),
    "emergency": (
        "other",
        "Get out of the way of {}.",
        "It is blocking an emergency vehicle.",
        "Change lane and let {} through.",
        "They are on a call and will not wait. Move over.",
        "There is {} right behind, so give up the lane.",
    ),
    "breakdown": (
        "collision_risk",
        "Keep well away from {}.",
        "That vehicle is about to fail, and we are next to it or on its tail.",
        "If that lets go it will take us with it.",
        "Too near {}. Leave a lane free or drop back.",
    ),
}


class KnowingLabeller(SimulatedLabeller):
    """Objects where a danger's precaution is not being taken, and otherwise as any `SimulatedLabeller` does."""

    def answer(self, task: Task) -> Annotation:
        for kind, words in _neglected(task.track):
            category, *sentences = REASONS[kind]
            objection = Objection(lambda _: True, category, [sentence.format(words) for sentence in sentences])
            return SimulatedLabeller(self.noise, self.seed, [objection], self.explained_share).answer(task)
        return super().answer(task)


def _neglected(track: Track) -> Iterator[tuple[str, str]]:
    """The kind and wording of each danger that was in sight at the decision, and that the action does not heed."""
    before, after = track["ego"][-2:]
    braking = before[2] - after[2] >= BRAKED and not track["car"]["crashed"]
    seen = [(other["description"], *other["poses"][-2:]) for other in track["others"]]
    for words, was, now in [*seen, (track["conditions"], before, after)]:
        meant = meaning_of(code_of(words))
        if not (meant["dangerous"] and was and now):
            continue
        kind, ahead = lexicon().kinds[meant["kind"]], now[0] - after[0]
        if was[0] > before[0] and now[2] == 0:  # passing it within the decision counts
            ahead = max(ahead, 0.0)
        too_fast = after[2] > prudent_speed(kind, float(ahead), float(now[1] - after[1]), float(now[2])) + TOO_FAST
        if too_fast and (not braking or kind["place"] == BEHIND_THE_EGO):
            yield list(KINDS)[meant["kind"]], words
