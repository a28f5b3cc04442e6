from .envs.errors import HitlError as HitlError
from .envs.vector import make_vec as make_vec
