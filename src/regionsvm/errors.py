"""The one error that is shown to users without a traceback."""


class UserError(ValueError):
    """Bad input or settings. The message names the cause and, where there is one, the fix."""
