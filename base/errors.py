"""Errors meant for people. Each message names the input, the cause and the next step."""


class StillyouError(Exception):
    """Something the user can put right. It is shown as one line, without a traceback."""

    exit_status = 1


class InputError(StillyouError):
    """One photo, row or recording cannot be used. The other inputs still can."""


class UsageError(StillyouError):
    """The call as a whole is wrong, so nothing was done."""

    exit_status = 2
