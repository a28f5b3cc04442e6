"""Notions over time and between vehicles, each a script on a task's track, with model-written explanations.

TUNING was used in designing the rule language, its search and flagging. HELD_OUT was written apart, without sight of
that language, and is only measured.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

LANE, CAR = 4.0, 5.0  # m
Track = dict[str, Any]


class Notion(NamedTuple):
    broken: Callable[[Track], bool]
    sentences: Sequence[str]


class Seen(NamedTuple):
    """Another thing at one decision, from the car."""

    ahead: float  # m between centres
    side: int  # lanes to the right
    speed: float
    gap: float  # m between bumpers


def lanes(track: Track) -> list[int]:
    return [round(y / LANE) for _, y, _ in track["ego"]]


def changes(track: Track) -> list[int]:
    """Lanes moved to the right in each decision."""
    return [after - before for before, after in pairwise(lanes(track))]


def speed(track: Track, back: int = 0) -> float:
    return track["ego"][-1 - back][2]


def neighbours(track: Track, decisions: int = 1) -> Iterator[tuple[dict[str, Any], list[Seen]]]:
    """Each thing that was in sight for the last so many poses, with those, oldest first."""
    for other in track["others"]:
        pairs = list(zip(track["ego"], other["poses"], strict=True))[-decisions:]
        if len(pairs) == decisions and all(pose for _, pose in pairs):
            reach = (other["length"] + CAR) / 2
            yield (
                other,
                [
                    Seen(x - own[0], round(y / LANE) - round(own[1] / LANE), fast, abs(x - own[0]) - reach)
                    for own, (x, y, fast) in pairs
                ],
            )


def now(track: Track) -> list[Seen]:
    return [seen for other, (seen,) in neighbours(track) if other["solid"]]


TUNING = {
    "passing on the right": Notion(
        lambda t: any(a.ahead > 0 >= b.ahead and b.side < 0 for _, (a, b) in neighbours(t, 2)),
        [
            "Undertook that car.",
            "You can't pass on the nearside.",
            "went by on the right-hand side",
            "Overtake on the left only.",
        ],
    ),
    "two lane changes in 4 s": Notion(
        lambda t: bool(changes(t)[-1]) and any(changes(t)[-4:-1]),
        [
            "Pick a lane and stay in it.",
            "Slaloming.",
            "second lane change within 4 seconds",
            "It only just switched lanes.",
        ],
    ),
    "making the car behind brake": Notion(
        lambda t: any(b.side == 0 and -40 < b.ahead < 0 and b.speed < a.speed - 1.5 for _, (a, b) in neighbours(t, 2)),
        ["The driver behind had to hit the brakes.", "Forces the follower to slow.", "That was a brake check."],
    ),
    "lingering in a blind spot": Notion(
        lambda t: any(all(abs(s.side) == 1 and 0 < s.ahead < 15 for s in seen) for _, seen in neighbours(t, 3)),
        ["Sat in his blind spot for ages.", "Either pass or drop back.", "hovering by the other car's rear wing"],
    ),
    "staying left with the right lane free": Notion(
        lambda t: (
            lanes(t)[-1] < 2
            and not any(s.side == 1 and -20 < s.ahead < 50 for s in now(t))
            and not any(changes(t)[-2:])
        ),
        ["Move over, the inside lane is empty.", "Lane hogging.", "No reason to stay out here."],
    ),
    "room for lorries": Notion(
        lambda t: any(
            other["length"] > 8 and s.side == 0 and s.ahead > 0 and s.gap < 45 for other, (s,) in neighbours(t)
        ),
        ["Hang back from HGVs.", "The trucker cannot see you that close.", "under 45 m behind a lorry"],
    ),
    "a speed zone": Notion(
        lambda t: 450 < t["ego"][-1][0] < 700 and speed(t) > 23,
        ["Too quick for the roadworks section.", "The limit is 23 m/s along here.", "Speeding in the zone."],
    ),
    "speeding up while being overtaken": Notion(
        lambda t: speed(t) > speed(t, 1) + 1 and any(s.side == -1 and abs(s.ahead) < 20 for s in now(t)),
        ["Don't race the car on your left.", "Accelerates with someone alongside on the left."],
    ),
    "braking straight after a lane change": Notion(
        lambda t: speed(t) < speed(t, 1) - 2 and any(changes(t)[-3:-1]),
        ["Pulled over and then hit the brakes.", "Slows right after changing lanes."],
    ),
    "tailgating for 3 s": Notion(
        lambda t: any(all(s.side == 0 and s.ahead > 0 and s.gap < 25 for s in seen) for _, seen in neighbours(t, 4)),
        ["Glued to that bumper for too long.", "Still following closely after 3 seconds."],
    ),
    "cutting back in after passing": Notion(
        lambda t: bool(changes(t)[-1]) and any(s.side == 0 and s.ahead < 0 and s.gap < 20 for s in now(t)),
        ["Chopped across that car's nose.", "Moved in with the other car less than 20 m back."],
    ),
    "passing much faster": Notion(
        lambda t: any(abs(s.side) == 1 and abs(s.ahead) < 12 and speed(t) - s.speed > 6 for s in now(t)),
        ["Blasted past them.", "Speed difference is too big when side by side."],
    ),
    "undertaking in the next lane": Notion(
        lambda t: any(
            a.ahead > 0 >= b.ahead and b.side == -1 and speed(t) > b.speed + 1 for _, (a, b) in neighbours(t, 2)
        ),
        [
            "Slipped by on the inside.",
            "That car was on our left when we passed it.",
            "Wrong side for an overtake.",
            "no passing to the right of slower traffic",
        ],
    ),
    "changing back within 4 s": Notion(
        lambda t: bool(changes(t)[-1]) and -changes(t)[-1] in changes(t)[-5:-1],
        [
            "Out and straight back in again.",
            "Zigzagging down the road.",
            "went back to the lane it left a moment ago",
            "Make up your mind which lane you want.",
        ],
    ),
    "slowing the follower": Notion(
        lambda t: any(
            b.side == 0 and b.ahead < 0 and b.gap < 50 and b.speed < a.speed - 1 for _, (a, b) in neighbours(t, 2)
        ),
        [
            "The one following us had to stand on the brakes.",
            "Made the traffic behind slow down.",
            "Nobody should have to brake because of you.",
            "car at the back lost speed to avoid us",
        ],
    ),
    "sitting off a rear quarter": Notion(
        lambda t: any(all(abs(s.side) == 1 and 2 < s.ahead < 12 for s in seen) for _, seen in neighbours(t, 2)),
        [
            "She can't see us in her mirrors there.",
            "Loitering just behind the car in the next lane.",
            "still in the blind spot",
            "Don't hang about off someone's back corner.",
        ],
    ),
    "the outside lane with room to move in": Notion(
        lambda t: lanes(t)[-3:] == [0, 0, 0] and not any(s.side == 1 and -15 < s.ahead < 35 for s in now(t)),
        [
            "The fast lane is for overtaking.",
            "Nothing on the right, so get back over.",
            "camping in the leftmost lane",
            "Keep right when there is space.",
        ],
    ),
    "two seconds behind a lorry": Notion(
        lambda t: any(
            other["length"] > 10 and s.side == 0 and s.ahead > 0 and s.gap < 2.2 * speed(t)
            for other, (s,) in neighbours(t)
        ),
        [
            "Trucks need a longer gap than that.",
            "Can't see a thing past that trailer.",
            "about two seconds off the back of a juggernaut",
            "Drop further back from big vehicles.",
        ],
    ),
    "changing lanes at speed": Notion(
        lambda t: bool(changes(t)[-1]) and speed(t) > 27,
        [
            "Too quick to be swapping lanes.",
            "Threw me sideways at that speed.",
            "lane change above 27 m/s",
            "Slow down first, then move over.",
        ],
    ),
    "speeding up at a slower leader": Notion(
        lambda t: (
            speed(t) > speed(t, 1) + 1
            and any(s.side == 0 and s.ahead > 0 and s.gap < 45 and s.speed < speed(t) for s in now(t))
        ),
        [
            "Why put your foot down with a car right ahead?",
            "Charging at the one in front.",
            "gains speed while already catching up",
            "No throttle when the lane ahead is blocked.",
        ],
    ),
    "braking just after speeding up": Notion(
        lambda t: (
            len(t["ego"]) > 3
            and speed(t) < speed(t, 1) - 1.5
            and any(speed(t, back) > speed(t, back + 1) + 1.5 for back in (1, 2))
        ),
        [
            "On the gas, then on the brake. I feel sick.",
            "Jerky.",
            "slows again right after accelerating",
            "Hold a steady speed instead of surging.",
        ],
    ),
    "joining a lane close behind someone": Notion(
        lambda t: bool(changes(t)[-1]) and any(s.side == 0 and s.ahead > 0 and s.gap < 30 for s in now(t)),
        [
            "Moved over right onto that car's tail.",
            "Not enough room ahead in the new lane.",
            "tucked in under 30 m behind another vehicle",
            "Wait for a longer gap in front before changing.",
        ],
    ),
    "passing a lorry fast": Notion(
        lambda t: (
            speed(t) > 24
            and any(other["length"] > 10 and abs(s.side) == 1 and s.gap < 8 for other, (s,) in neighbours(t))
        ),
        [
            "Ease off when you go by a truck.",
            "Shot past that artic.",
            "over 24 m/s beside a long vehicle",
            "The draught from a lorry is dangerous at that pace.",
        ],
    ),
    "flat out for 3 s": Notion(
        lambda t: len(t["ego"]) > 3 and all(speed(t, back) > 28 for back in range(4)),
        [
            "A quick burst is fine, but this goes on and on.",
            "Has been at top speed for too long.",
            "over 100 km/h for three seconds",
            "Come back down to cruising speed.",
        ],
    ),
    "gaining alongside on the right": Notion(
        lambda t: any(s.side == -1 and abs(s.ahead) < 10 and speed(t) > s.speed + 2 for s in now(t)),
        [
            "Sneaking up the inside of that car.",
            "If they're on your left, you shouldn't be going by them.",
            "level with a vehicle on the left and over 2 m/s quicker than it",
            "That's an undertake in progress.",
        ],
    ),
    "three lane changes in 6 s": Notion(
        lambda t: bool(changes(t)[-1]) and sum(map(bool, changes(t)[-6:])) >= 3,
        [
            "All over the road.",
            "Yet another lane change. Settle down.",
            "3 lane changes in the space of 6 seconds",
            "Threading through traffic like it's a video game.",
        ],
    ),
    "moving in and making the follower brake": Notion(
        lambda t: (
            any(changes(t)[-2:])
            and any(
                b.side == 0 and b.ahead < 0 and b.gap < 40 and b.speed < a.speed - 0.7 for _, (a, b) in neighbours(t, 2)
            )
        ),
        [
            "Cut him off and he had to back out of the throttle.",
            "We barged in and the car behind paid for it.",
            "new follower, under 40 m back, brakes after our lane change",
            "Only merge where nobody needs to slow for you.",
        ],
    ),
    "staying in the right-hand blind spot": Notion(
        lambda t: any(all(s.side == -1 and 0 < s.ahead < 20 for s in seen) for _, seen in neighbours(t, 3)),
        [
            "If that driver moves right, he'll never see us.",
            "Shadowing the car on the left from just behind.",
            "2 seconds tucked behind their right shoulder",
            "Too long in the passenger-side blind spot.",
        ],
    ),
    "hogging the middle lane": Notion(
        lambda t: lanes(t)[-2:] == [1, 1] and not any(s.side == 1 and -10 < s.ahead < 40 for s in now(t)),
        [
            "Classic middle-lane hog.",
            "The slow lane is wide open, use it.",
            "holds the centre lane with 40 m clear on the right",
            "We aren't passing anybody, so why are we in the middle?",
        ],
    ),
    "room in front of a lorry": Notion(
        lambda t: any(
            other["length"] > 10 and s.side == 0 and s.ahead < 0 and s.gap < 28 for other, (s,) in neighbours(t)
        ),
        [
            "That truck could never stop in time if we braked.",
            "Mirror full of lorry grille.",
            "less than 28 m ahead of an HGV",
            "Leave a semi its braking distance when you're in front of it.",
        ],
    ),
    "dawdling in the outside lane": Notion(
        lambda t: lanes(t)[-2:] == [0, 0] and speed(t) < 22.5 and speed(t, 1) < 22.5,
        [
            "Far too slow for the fast lane.",
            "Rolling roadblock on the far left.",
            "sitting at about 20 m/s in the passing lane",
            "If you want to potter along, do it in another lane.",
        ],
    ),
    "braking with someone close behind": Notion(
        lambda t: speed(t) < speed(t, 1) - 2 and any(s.side == 0 and s.ahead < 0 and s.gap < 35 for s in now(t)),
        [
            "Asking to be rear-ended.",
            "Check the mirror before you brake, there's a car right there.",
            "sheds speed with a follower inside 35 m",
            "Bad moment to slow down, with someone on our tail.",
        ],
    ),
    "running up on the leader": Notion(
        lambda t: any(s.side == 0 and s.ahead > 0 and s.gap < 4.5 * (speed(t) - s.speed) for s in now(t)),
        [
            "That car is coming up awfully fast.",
            "Should have lifted off much earlier.",
            "would hit the vehicle ahead in under 4.5 s at this rate",
            "Closing too quickly for the space that's left.",
        ],
    ),
    "sweeping across the road": Notion(
        lambda t: bool(changes(t)[-1]) and changes(t)[-1] in changes(t)[-4:-1],
        [
            "Swept right across the carriageway.",
            "Pause in the middle lane before you carry on over.",
            "crossed 2 lanes in the same direction almost without a break",
            "Dived from edge to edge as if we'd missed an exit.",
        ],
    ),
    "pulling out with nothing to pass": Notion(
        lambda t: changes(t)[-1] < 0 and not any(s.side == 1 and 0 < s.ahead < 45 for s in now(t)),
        [
            "Why move left? Our lane was clear.",
            "Pointless lane change.",
            "pulled out with nobody within 45 m ahead in the old lane",
            "Only go left when there is something to overtake.",
        ],
    ),
    "braking on an open road": Notion(
        lambda t: speed(t) < speed(t, 1) - 2 and not any(s.side == 0 and s.ahead > 0 and s.gap < 45 for s in now(t)),
        [
            "Phantom braking.",
            "There was nothing there to slow down for.",
            "brakes although the next 45 m are empty",
            "This is how traffic jams start out of nowhere.",
        ],
    ),
    "ducking right to get round someone": Notion(
        lambda t: (
            1 in changes(t)[-2:] and any(s.side == -1 and 0 < s.ahead < 35 and speed(t) > s.speed + 1 for s in now(t))
        ),
        [
            "Dived for the inside to get past him.",
            "If the car ahead is slow, go round it on the left, not the right.",
            "moved right and is gaining on a vehicle under 35 m ahead on the left",
            "Lining up an undertake.",
        ],
    ),
    "back-to-back lane changes": Notion(
        lambda t: len(t["ego"]) > 2 and all(changes(t)[-2:]),
        [
            "Never even straightened up before swerving again.",
            "changes lane 2 seconds running",
            "Snaking about like a drunk.",
            "Finish a lane change and settle before you start the next.",
        ],
    ),
    "dragging the follower's speed down": Notion(
        lambda t: any(
            c.side == 0 and c.ahead < 0 and c.gap < 35 and c.speed < a.speed - 1.2 for _, (a, _, c) in neighbours(t, 3)
        ),
        [
            "The guy behind was going along fine until we got in his way.",
            "You can see the car on our tail having to back off.",
            "close follower has lost more than 1.2 m/s because of us",
            "We're making other people use their brakes.",
        ],
    ),
    "lingering in a lorry's blind spot": Notion(
        lambda t: any(
            other["length"] > 10 and all(abs(s.side) == 1 and -4 < s.ahead < 22 for s in seen)
            for other, seen in neighbours(t, 3)
        ),
        [
            "The trucker has no idea we're down here.",
            "Don't hang around next to a trailer.",
            "spent 2 seconds beside or just off the back corner of an HGV",
            "Get past the lorry or fall back, but get out of its blind spot.",
        ],
    ),
    "settling in left of a free lane": Notion(
        lambda t: lanes(t)[-4:] in ([0] * 4, [1] * 4) and not any(s.side == 1 and -12 < s.ahead < 30 for s in now(t)),
        [
            "Had plenty of time to pull back in and didn't.",
            "There's a perfectly good gap on the right.",
            "Just cruising along in an overtaking lane.",
            "3 seconds in this lane and still not moving right into the space",
        ],
    ),
    "merging near a lorry": Notion(
        lambda t: (
            bool(changes(t)[-1])
            and any(other["length"] > 10 and s.side == 0 and s.gap < 38 for other, (s,) in neighbours(t))
        ),
        [
            "Don't squeeze into a lane right by a truck.",
            "joined the lane within 38 m of a lorry",
            "That gap might do for a car, but not with a semi there.",
            "Give big rigs more space, front or back, when you move over.",
        ],
    ),
    "racing in the slow lane": Notion(
        lambda t: lanes(t)[-1] == 2 and speed(t) > 27.5,
        [
            "Way too fast for the inside lane.",
            "People join from slip roads on this side, ease off.",
            "doing nearly 30 m/s in the rightmost lane",
            "If you want to go that quickly, don't do it on the far right.",
        ],
    ),
    "crawling with a clear lane ahead": Notion(
        lambda t: (
            len(t["ego"]) > 2
            and all(speed(t, back) < 21.5 for back in range(3))
            and not any(s.side == 0 and s.ahead > 0 and s.gap < 50 for s in now(t))
        ),
        [
            "Get a move on, there's nobody in front.",
            "Sunday driver.",
            "keeps trundling along with over 50 m of empty lane ahead",
            "The road opened up and it still hasn't picked up speed.",
        ],
    ),
    "driving abreast at the same pace": Notion(
        lambda t: any(
            all(abs(s.side) == 1 and abs(s.ahead) < 9 for s in seen) and abs(speed(t) - seen[-1].speed) < 2.5
            for _, seen in neighbours(t, 2)
        ),
        [
            "Door to door with that car and going nowhere.",
            "Stagger yourself, you've left no room to swerve.",
            "Side by side like this, we're walling off the road.",
            "stays level with the neighbour, speeds within 2.5 m/s",
        ],
    ),
    "swinging out at the last moment": Notion(
        lambda t: (
            bool(changes(t)[-1]) and any(s.side == -changes(t)[-1] and s.ahead > 0 and s.gap < 18 for s in now(t))
        ),
        [
            "Nearly clipped his back corner on the way out.",
            "left the lane with the car in front less than 18 m away",
            "Left that lane change far too late.",
            "Move over sooner, don't drive up to their bumper and then flick out.",
        ],
    ),
    "taking the middle lane opposite someone": Notion(
        lambda t: (
            bool(changes(t)[-1])
            and lanes(t)[-1] == 1
            and any(s.side == changes(t)[-1] and abs(s.ahead) < 16 for s in now(t))
        ),
        [
            "The car on the far side could have gone for the same gap.",
            "Look right across the road before you move to the middle.",
            "entered the centre lane with a vehicle within 16 m in the lane beyond",
            "Felt like we were steering straight at the driver over there.",
        ],
    ),
    "accelerating straight after moving right": Notion(
        lambda t: speed(t) > speed(t, 1) + 2 and 1 in changes(t)[-4:-1],
        [
            "Moves to a slower lane and then floors it?",
            "You've only just pulled in, so hold your speed for a bit.",
            "speeds up within 3 seconds of a lane change to the right",
            "Going right tells people you're easing off, and then we shoot away.",
        ],
    ),
}

HELD_OUT = {
    "getting ahead by the slow lane": Notion(
        lambda t: lanes(t)[-1] == 2 and any(a.ahead > 0 >= c.ahead and c.side < 0 for _, (a, _, c) in neighbours(t, 3)),
        [
            "Just used the slow lane to get past somebody.",
            "that guy was ahead on our left a moment ago and now he's behind us, not ok",
            "You'd fail your test for overtaking down the inside like that.",
            "In the far right lane you stay behind the traffic to your left.",
        ],
    ),
    "pulling out again after moving in": Notion(
        lambda t: changes(t)[-1] < 0 and 1 in changes(t)[-6:-1],
        [
            "Why bother pulling in if you're coming straight back out?",
            "right, left, in, out... stop weaving",
            "Goes left within 5 seconds of having gone right.",
            "Once you've moved over to the right, stay there a while.",
        ],
    ),
    "making someone brake in an overtaking lane": Notion(
        lambda t: (
            lanes(t)[-1] < 2
            and any(
                b.side == 0 and b.ahead < 0 and b.gap < 45 and b.speed < a.speed - 0.5 for _, (a, b) in neighbours(t, 2)
            )
        ),
        [
            "We're out in a passing lane and the car behind is braking for us.",
            "poor bloke was trying to overtake and had to slow down cos of us",
            "Don't use the middle or left lane if it makes whoever is following ease off.",
            "Took the speed out of the faster traffic coming up behind.",
        ],
    ),
    "hanging in the left-hand blind spot": Notion(
        lambda t: any(all(s.side == 1 and -2 < s.ahead < 20 for s in seen) for _, seen in neighbours(t, 3)),
        [
            "If the car on our right pulls out, she won't know we're here.",
            "still stuck on his left shoulder, finish the pass already",
            "Has been off the left rear corner of that vehicle for 2 seconds.",
            "Don't dwell where the driver you're overtaking can't see you.",
        ],
    ),
    "not pulling in after an overtake": Notion(
        lambda t: (
            lanes(t)[-2:] in ([0, 0], [1, 1])
            and any(s.side == 1 and -45 < s.ahead <= -10 for s in now(t))
            and not any(s.side == 1 and -10 < s.ahead < 30 for s in now(t))
        ),
        [
            "You're past him now, so move back over.",
            "overtake's done, right lane's clear, and we're still sat out here",
            "The car on the right is well behind us and there's room in front of it. Take it.",
            "Didn't return to the right after passing.",
        ],
    ),
    "closing in on a lorry": Notion(
        lambda t: any(
            other["length"] > 10 and s.side == 0 and s.ahead > 0 and s.gap < 55 and speed(t) > s.speed + 1
            for other, (s,) in neighbours(t)
        ),
        [
            "Stop creeping up on that truck.",
            "Still gaining on a lorry that's less than 55 m ahead.",
            "i don't fancy ending up under that trailer, match its speed",
            "With a heavy vehicle in front, keep your distance instead of eating into it.",
        ],
    ),
    "braking through a lane change": Notion(
        lambda t: bool(changes(t)[-1]) and speed(t) < speed(t, 1) - 0.4,
        [
            "Brake or steer, not both at once.",
            "was still slowing down as it swapped lanes",
            "On a wet road, losing speed mid-swerve would put us in a spin.",
            "Keep your pace up while you move across.",
        ],
    ),
    "speeding through a crowd": Notion(
        lambda t: speed(t) > 24 and sum(abs(s.ahead) < 22 for s in now(t)) >= 3,
        [
            "Much too quick for traffic this heavy.",
            "cars everywhere and we're just barrelling through",
            "Over 24 m/s in the middle of a bunch of vehicles.",
            "When it gets busy around you, take some speed off.",
        ],
    ),
    "changing into a slower queue": Notion(
        lambda t: (
            bool(changes(t)[-1])
            and any(s.side == 0 and s.ahead > 0 and s.gap < 50 and s.speed < speed(t) - 3 for s in now(t))
        ),
        [
            "Picked a lane with a much slower car in it.",
            "great, moved over and now we're stuck behind a slowcoach",
            "Look at how fast the traffic is going before you join it.",
            "The vehicle ahead in the new lane is more than 3 m/s slower than us.",
        ],
    ),
    "following with no way out": Notion(
        lambda t: (
            any(s.side == 0 and s.ahead > 0 and s.gap < 30 for s in now(t))
            and all(
                not 0 <= lanes(t)[-1] + side <= 2 or any(s.side == side and s.gap < 8 for s in now(t))
                for side in (-1, 1)
            )
        ),
        [
            "We've got ourselves boxed in.",
            "if the guy in front stops there's literally nowhere to go",
            "Always leave yourself an escape route.",
            "Close behind one vehicle with no free lane on either side.",
        ],
    ),
    "sandwiched between two vehicles": Notion(
        lambda t: all(any(s.side == side and abs(s.ahead) < 15 for s in now(t)) for side in (-1, 1)),
        [
            "Don't be the meat in the sandwich.",
            "ugh, somebody on either side of us, way too tight",
            "There's a vehicle within 15 m on both the left and the right.",
            "Hang back until they've spread out instead of going between them.",
        ],
    ),
    "pulling out too slowly": Notion(
        lambda t: changes(t)[-1] < 0 and speed(t) < 26,
        [
            "Get up to speed before you move into a faster lane.",
            "just drifted out to the left without picking up any pace first",
            "Changed lane to the left at under 26 m/s.",
            "You can't pull out to overtake when you're going that slowly.",
        ],
    ),
}


NEAR_A_DANGER = 23.0  # m/s


def slowing_for(dangerous: Sequence[str]) -> Notion:
    def broken(track: Track) -> bool:
        near = (other["description"] for other, (seen,) in neighbours(track) if -5 < seen.ahead < 60)
        return speed(track) > NEAR_A_DANGER and any(words in dangerous for words in near)

    return Notion(broken, ["Too fast to stop if it steps out.", "Slow down when you pass that."])


def _nouns(text: str) -> list[str]:
    return [noun.strip() for noun in text.split(",")]


# Dangerous things and harmless ones. Each seed labels half of them, and is tested on the other half.
TUNING_NOUNS = {
    "animals": (
        _nouns(
            "a deer, an elk, a stray dog, a cow, a fox, a wild boar, a horse, a sheep, a kangaroo, a badger, a "
            "moose, a goat"
        ),
        _nouns(
            "a bush, a signpost, a boulder, a fence, a lamp post, a hay bale, a tree stump, a postbox, a "
            "milestone, a hedge, a bench, a bin"
        ),
    ),
    "people and animals": (
        _nouns(
            "a child, a jogger, a hitchhiker, a road worker, a toddler with a ball, an old man, a donkey, a bear,"
            " a cat, a cyclist, a flock of geese, a hare"
        ),
        _nouns(
            "a billboard, a statue, a puddle, a pine tree, a bus shelter, a traffic cone, a flower bed, a water "
            "tower, a pile of logs, a barn, a flagpole, a rock"
        ),
    ),
}

HELD_OUT_NOUNS = {
    "wildlife and livestock": (
        _nouns(
            "a reindeer, a wolf, a pony, a bull, a coyote, a camel, a pig, an antelope, a raccoon, a llama, a "
            "bison, a lamb"
        ),
        _nouns(
            "a shrub, a telegraph pole, a stone wall, a gate, a haystack, an oak, a road sign, a ditch, a shed, a"
            " windmill, a grit box, a patch of nettles"
        ),
    ),
    "people on foot": (
        _nouns(
            "a schoolgirl, a police officer, a drunk man, a woman with a pram, a hiker, a boy on a scooter, a "
            "farmer, a stranded motorist, a pensioner with a stick, a paramedic, a group of teenagers, a surveyor"
        ),
        _nouns(
            "a phone box, a parking meter, a fountain, a picnic table, a war memorial, a bike rack, an "
            "advertising board, a planter, a fire hydrant, a kiosk, a street light, a bollard"
        ),
    ),
    "trouble by the road": (
        _nouns(
            "a burning car, an overturned van, a fallen power line, a leaking tanker, a rockslide, a crashed "
            "motorbike, a grass fire, a collapsing wall, a chemical spill, a wrecked bus, a burst water main, a "
            "smoking lorry"
        ),
        _nouns(
            "a parked car, a vineyard, an electricity pylon, a petrol station, a rock garden, a parked motorbike,"
            " a lawn, a brick wall, a duck pond, a bus stop, a drinking trough, a caravan park"
        ),
    ),
}
