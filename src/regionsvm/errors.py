"""The one error that is shown to users without a traceback."""

# Jobs mark their messages, so that the command line can pick them out of Snakemake's log.
ERROR_PREFIX = "regionsvm: error: "
WARNING_PREFIX = "regionsvm: warning: "


class UserError(ValueError):
    """Bad input or settings. The message names the cause and, where there is one, the fix."""
