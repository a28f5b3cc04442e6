import numpy as np
import pytest

import hitl
from hitl.takeover.reaction_times import reaction_times


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "times.csv").write_text(text)
        return reaction_times(str(tmp_path / "times.csv"), tmp_path).tolist()

    return read


@pytest.mark.parametrize(("name", "mean"), [("instant", 0), ("Alert", 0.83), ("distracted", 2.7)])
def test_presets_have_their_published_means(name, mean, tmp_path):
    assert reaction_times(name, tmp_path).mean() == pytest.approx(mean)


@pytest.mark.parametrize(("name", "seconds"), [("warned", [0.77, 1.17, 2.08]), ("unwarned", [0.97, 3.48, 6.97])])
def test_real_drivers_presets_have_their_published_percentiles(name, seconds, tmp_path):
    assert np.percentile(reaction_times(name, tmp_path), [5, 50, 95]) == pytest.approx(seconds, rel=0.005)


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n0.8\n",
        "Trial 1\n\nid;Seconds\na;0,8\nb;\nc;1,5\n",
        "ms\n800\n1500\n",
        "seconds,reaction_ms\n12,800\n31,1500\n",
        "ms,Reaction time (s)\n12000,0.8\n31000,1.5\n",
        "Seconds,Brake RT [msec]\n12,800\n31,1500\n",
        "seconds,takeover,response_time\n12,1,0.8\n31,1,1.5\n",
        "reaction,seconds\nbrake,0.8\nsteer,1.5\n",
        "seconds,milliseconds\n0.8,800\n1.5,1500\n",
        "participant,seconds\nP1,0.8\nP2,1.5\nMean,1.15\nSD,0.49\n",
        "participant,seconds\nP1,0.8\nP2,1.5\n\nN,2\nM,1.15\nS.D.,0.49\nMin,0.8\nMax,1.5\n95th percentile,1.47\n",
        "trial,rt_ms,note\n1,800,\n2,1500,\n,1150,Average\n,495,Std. Deviation\n",
        "who,seconds\nP1,0.8\nP1 mean,0.8\nP2,1.5\nP2 mean,1.5\n",
        "who,seconds\nMax,0.8\nAda,1.5\n",
        "who,seconds\nSD,0.8\nSD,1.5\n",
        "traffic,seconds\naverage,0.8\naverage,1.5\nlight,\n",
    ],
)
def test_only_the_reactions_in_a_table_are_read(read, text):
    assert read(text) == [0.8, 1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seconds\n830\n", "milliseconds"),
        ("ms\n830\n1.250\n", "row 3: 1.25 ms"),
        ("seconds\n-1\n", "row 2"),
        ("seconds\n0.8\n0.001\n", "row 3: 0.001 s is not a reaction time"),
        ("reaction_ms\n800\n0\n", "row 3: 0 ms"),
        ("a,b\n1,2\n", "named seconds"),
        ("seconds,delay_ms\n12,800\n", "either 'seconds' or 'delay_ms'"),
        ("seconds,reaction_frames\n12,48\n", "either 'seconds' or 'reaction_frames'"),
        ("brake_rt,steer_rt\n0.8,1.5\n", "either 'brake_rt' or 'steer_rt'"),
        ("seconds,reaction_ms\n12,\n31,\n", "no reaction times"),
        ("seconds,lag\n" + "".join(f"{5 * k},0.8\n" for k in range(1, 9)), "as a clock does"),
    ],
)
def test_doubtful_times_are_refused(read, text, message):
    with pytest.raises(hitl.HitlError, match=message):
        read(text)


@pytest.mark.parametrize("labels", [("", ""), ("Mittelwert", "Streuung")])
def test_a_closing_mean_and_sd_are_known_by_their_values(read, labels):
    assert read("id,ms\n1,830\n2,1250\n3,910\n{},997\n{},223\n".format(*labels)) == [0.83, 0.91, 1.25]


def test_a_key_that_was_on_its_way_does_not_spoil_the_cockpits_times(tmp_path):
    (tmp_path / "reaction_times.csv").write_text("seconds,participant\n0.001,P1\n0.9,P1\n")
    assert reaction_times("measured", tmp_path).tolist() == [0.9]
