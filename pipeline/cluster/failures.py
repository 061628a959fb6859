"""Finding a user's mistake inside the exceptions that Ray wraps around it."""

from scnet.errors import UserError

# Where Ray Core and Ray Train keep the exception that they wrap.
_WRAPPED = ("cause", "controller_failure", "__cause__")


def user_error_in(error: BaseException) -> UserError | None:
    for name in _WRAPPED:
        if (inner := getattr(error, name, None)) and (found := user_error_in(inner)):
            return found
    return error if isinstance(error, UserError) else None
