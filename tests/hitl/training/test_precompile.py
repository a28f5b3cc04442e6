from hitl.envs.kernel.jit import is_kept
from hitl.training.precompile import rehearse
from hitl.world_model.physics.driver_state import _estimate
from hitl.world_model.planning.imagination import _play
from hitl.world_model.predictor.rule_lookahead import _least
from hitl.world_model.predictor.rule_search import _run


def test_the_rehearsal_reaches_the_kernels_that_take_longest_to_compile():
    """Nobody would see it fail, since a run only gets slower."""
    rehearse()
    assert all(kernel.signatures and is_kept(kernel) for kernel in (_estimate, _run, _least, _play))
