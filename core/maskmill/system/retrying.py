"""The one policy for repeating a call to a server or a store that may be away for a while."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import tenacity

_FIRST_PAUSE = 0.1


def retrying(
    is_passing: Callable[[BaseException], bool],
    seconds: float,
    *,
    longest_pause: float = 2,
    on_failure: Callable[[], Any] = lambda: None,
) -> "tenacity.Retrying":
    """Return a caller, used as `retrying(...)(action)`, that repeats an action while its errors are passing ones.

    The last error is raised once `seconds` have gone by since the first. They do not count from the start, because a
    long download may break near its end. With 0 there is one attempt, and with `math.inf` no limit. Pauses double,
    and are partly random so that many workers do not come back at once. `on_failure` runs before each pause, and may
    raise to end the waiting.
    """
    import tenacity  # It loads asyncio, which a command on local files does not need.

    first_failure = 0.0

    def is_overdue(state: tenacity.RetryCallState) -> bool:
        nonlocal first_failure
        elapsed = state.seconds_since_start or 0.0
        if state.attempt_number == 1:
            first_failure = elapsed
        return elapsed - first_failure >= seconds

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_passing),
        stop=is_overdue,
        wait=tenacity.wait_exponential(_FIRST_PAUSE / 2, longest_pause / 2)
        + tenacity.wait_random_exponential(_FIRST_PAUSE / 2, longest_pause / 2),
        before_sleep=lambda _: on_failure(),
        reraise=True,
    )
