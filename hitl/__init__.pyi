from .envs.errors import HitlError as HitlError
