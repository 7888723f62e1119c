from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LockMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LOCK_MODE_UNSPECIFIED: _ClassVar[LockMode]
    LOCK_MODE_EXCLUSIVE: _ClassVar[LockMode]
    LOCK_MODE_SHARED: _ClassVar[LockMode]
    LOCK_MODE_SEMAPHORE: _ClassVar[LockMode]
LOCK_MODE_UNSPECIFIED: LockMode
LOCK_MODE_EXCLUSIVE: LockMode
LOCK_MODE_SHARED: LockMode
LOCK_MODE_SEMAPHORE: LockMode

class AcquireRequest(_message.Message):
    __slots__ = ("name", "wait_ms", "lease_ms", "mode", "capacity", "permits", "reentry_key", "label", "extra_names", "max_hold_ms", "request_id", "sticky", "task")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    LEASE_MS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    PERMITS_FIELD_NUMBER: _ClassVar[int]
    REENTRY_KEY_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    EXTRA_NAMES_FIELD_NUMBER: _ClassVar[int]
    MAX_HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    STICKY_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    name: str
    wait_ms: int
    lease_ms: int
    mode: LockMode
    capacity: int
    permits: int
    reentry_key: str
    label: str
    extra_names: _containers.RepeatedScalarFieldContainer[str]
    max_hold_ms: int
    request_id: str
    sticky: bool
    task: str
    def __init__(self, name: _Optional[str] = ..., wait_ms: _Optional[int] = ..., lease_ms: _Optional[int] = ..., mode: _Optional[_Union[LockMode, str]] = ..., capacity: _Optional[int] = ..., permits: _Optional[int] = ..., reentry_key: _Optional[str] = ..., label: _Optional[str] = ..., extra_names: _Optional[_Iterable[str]] = ..., max_hold_ms: _Optional[int] = ..., request_id: _Optional[str] = ..., sticky: bool = ..., task: _Optional[str] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("token", "fence", "valid_ms", "waited_ms", "extra_fences", "grace_ms", "reaches_max_hold")
    class ExtraFencesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    VALID_MS_FIELD_NUMBER: _ClassVar[int]
    WAITED_MS_FIELD_NUMBER: _ClassVar[int]
    EXTRA_FENCES_FIELD_NUMBER: _ClassVar[int]
    GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    REACHES_MAX_HOLD_FIELD_NUMBER: _ClassVar[int]
    token: str
    fence: int
    valid_ms: int
    waited_ms: int
    extra_fences: _containers.ScalarMap[str, int]
    grace_ms: int
    reaches_max_hold: bool
    def __init__(self, token: _Optional[str] = ..., fence: _Optional[int] = ..., valid_ms: _Optional[int] = ..., waited_ms: _Optional[int] = ..., extra_fences: _Optional[_Mapping[str, int]] = ..., grace_ms: _Optional[int] = ..., reaches_max_hold: bool = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("token", "lease_ms")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    LEASE_MS_FIELD_NUMBER: _ClassVar[int]
    token: str
    lease_ms: int
    def __init__(self, token: _Optional[str] = ..., lease_ms: _Optional[int] = ...) -> None: ...

class Renewed(_message.Message):
    __slots__ = ("valid_ms", "grace_ms", "reaches_max_hold")
    VALID_MS_FIELD_NUMBER: _ClassVar[int]
    GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    REACHES_MAX_HOLD_FIELD_NUMBER: _ClassVar[int]
    valid_ms: int
    grace_ms: int
    reaches_max_hold: bool
    def __init__(self, valid_ms: _Optional[int] = ..., grace_ms: _Optional[int] = ..., reaches_max_hold: bool = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("token", "keep_ms")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    KEEP_MS_FIELD_NUMBER: _ClassVar[int]
    token: str
    keep_ms: int
    def __init__(self, token: _Optional[str] = ..., keep_ms: _Optional[int] = ...) -> None: ...

class Released(_message.Message):
    __slots__ = ("was_held",)
    WAS_HELD_FIELD_NUMBER: _ClassVar[int]
    was_held: bool
    def __init__(self, was_held: bool = ...) -> None: ...

class Lost(_message.Message):
    __slots__ = ("reason", "message")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[Lost.Reason]
        REASON_UNREACHABLE: _ClassVar[Lost.Reason]
        REASON_GONE: _ClassVar[Lost.Reason]
        REASON_FORCED: _ClassVar[Lost.Reason]
        REASON_MAX_HOLD: _ClassVar[Lost.Reason]
        REASON_SHUTDOWN: _ClassVar[Lost.Reason]
        REASON_SILENT: _ClassVar[Lost.Reason]
        REASON_RELEASED: _ClassVar[Lost.Reason]
    REASON_UNSPECIFIED: Lost.Reason
    REASON_UNREACHABLE: Lost.Reason
    REASON_GONE: Lost.Reason
    REASON_FORCED: Lost.Reason
    REASON_MAX_HOLD: Lost.Reason
    REASON_SHUTDOWN: Lost.Reason
    REASON_SILENT: Lost.Reason
    REASON_RELEASED: Lost.Reason
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: Lost.Reason
    message: str
    def __init__(self, reason: _Optional[_Union[Lost.Reason, str]] = ..., message: _Optional[str] = ...) -> None: ...

class HoldEvent(_message.Message):
    __slots__ = ("granted", "renewed", "released", "lost")
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    RENEWED_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    granted: Grant
    renewed: Renewed
    released: Released
    lost: Lost
    def __init__(self, granted: _Optional[_Union[Grant, _Mapping]] = ..., renewed: _Optional[_Union[Renewed, _Mapping]] = ..., released: _Optional[_Union[Released, _Mapping]] = ..., lost: _Optional[_Union[Lost, _Mapping]] = ...) -> None: ...

class SessionRequest(_message.Message):
    __slots__ = ("commands", "client_time_ms", "takes_repeats")
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_TIME_MS_FIELD_NUMBER: _ClassVar[int]
    TAKES_REPEATS_FIELD_NUMBER: _ClassVar[int]
    commands: _containers.RepeatedCompositeFieldContainer[SessionCommand]
    client_time_ms: int
    takes_repeats: bool
    def __init__(self, commands: _Optional[_Iterable[_Union[SessionCommand, _Mapping]]] = ..., client_time_ms: _Optional[int] = ..., takes_repeats: bool = ...) -> None: ...

class SessionCommand(_message.Message):
    __slots__ = ("id", "acquire", "release", "get_or_load", "fill", "invalidate", "greeting", "abandon", "acquire_fixed", "get", "put", "clear", "asked_at_ms", "generation", "resume")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    GET_OR_LOAD_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    INVALIDATE_FIELD_NUMBER: _ClassVar[int]
    GREETING_FIELD_NUMBER: _ClassVar[int]
    ABANDON_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIXED_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    PUT_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    ASKED_AT_MS_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    id: int
    acquire: AcquireRequest
    release: ReleaseRequest
    get_or_load: GetOrLoadRequest
    fill: FillRequest
    invalidate: InvalidateRequest
    greeting: Greeting
    abandon: Abandon
    acquire_fixed: AcquireRequest
    get: GetRequest
    put: PutRequest
    clear: ClearRequest
    asked_at_ms: int
    generation: int
    resume: Resume
    def __init__(self, id: _Optional[int] = ..., acquire: _Optional[_Union[AcquireRequest, _Mapping]] = ..., release: _Optional[_Union[ReleaseRequest, _Mapping]] = ..., get_or_load: _Optional[_Union[GetOrLoadRequest, _Mapping]] = ..., fill: _Optional[_Union[FillRequest, _Mapping]] = ..., invalidate: _Optional[_Union[InvalidateRequest, _Mapping]] = ..., greeting: _Optional[_Union[Greeting, _Mapping]] = ..., abandon: _Optional[_Union[Abandon, _Mapping]] = ..., acquire_fixed: _Optional[_Union[AcquireRequest, _Mapping]] = ..., get: _Optional[_Union[GetRequest, _Mapping]] = ..., put: _Optional[_Union[PutRequest, _Mapping]] = ..., clear: _Optional[_Union[ClearRequest, _Mapping]] = ..., asked_at_ms: _Optional[int] = ..., generation: _Optional[int] = ..., resume: _Optional[_Union[Resume, _Mapping]] = ...) -> None: ...

class Greeting(_message.Message):
    __slots__ = ("session_key", "owner")
    SESSION_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    session_key: bytes
    owner: Owner
    def __init__(self, session_key: _Optional[bytes] = ..., owner: _Optional[_Union[Owner, _Mapping]] = ...) -> None: ...

class Owner(_message.Message):
    __slots__ = ("program", "host", "pid", "task")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    program: str
    host: str
    pid: int
    task: str
    def __init__(self, program: _Optional[str] = ..., host: _Optional[str] = ..., pid: _Optional[int] = ..., task: _Optional[str] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("lease_ms", "heartbeat_ms", "max_commands", "max_request_bytes", "sees_death")
    LEASE_MS_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_COMMANDS_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUEST_BYTES_FIELD_NUMBER: _ClassVar[int]
    SEES_DEATH_FIELD_NUMBER: _ClassVar[int]
    lease_ms: int
    heartbeat_ms: int
    max_commands: int
    max_request_bytes: int
    sees_death: bool
    def __init__(self, lease_ms: _Optional[int] = ..., heartbeat_ms: _Optional[int] = ..., max_commands: _Optional[int] = ..., max_request_bytes: _Optional[int] = ..., sees_death: bool = ...) -> None: ...

class Resume(_message.Message):
    __slots__ = ("token", "deadline_ms")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    token: str
    deadline_ms: int
    def __init__(self, token: _Optional[str] = ..., deadline_ms: _Optional[int] = ...) -> None: ...

class Abandon(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SessionResponse(_message.Message):
    __slots__ = ("events", "client_time_ms")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_TIME_MS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[SessionEvent]
    client_time_ms: int
    def __init__(self, events: _Optional[_Iterable[_Union[SessionEvent, _Mapping]]] = ..., client_time_ms: _Optional[int] = ...) -> None: ...

class SessionEvent(_message.Message):
    __slots__ = ("id", "granted", "renewed", "released", "lost", "failed", "cached", "filled", "invalidated", "welcome", "got", "cleared")
    ID_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    RENEWED_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    FILLED_FIELD_NUMBER: _ClassVar[int]
    INVALIDATED_FIELD_NUMBER: _ClassVar[int]
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    GOT_FIELD_NUMBER: _ClassVar[int]
    CLEARED_FIELD_NUMBER: _ClassVar[int]
    id: int
    granted: Grant
    renewed: Renewed
    released: Released
    lost: Lost
    failed: Failed
    cached: Cached
    filled: Filled
    invalidated: Invalidated
    welcome: Welcome
    got: Got
    cleared: Cleared
    def __init__(self, id: _Optional[int] = ..., granted: _Optional[_Union[Grant, _Mapping]] = ..., renewed: _Optional[_Union[Renewed, _Mapping]] = ..., released: _Optional[_Union[Released, _Mapping]] = ..., lost: _Optional[_Union[Lost, _Mapping]] = ..., failed: _Optional[_Union[Failed, _Mapping]] = ..., cached: _Optional[_Union[Cached, _Mapping]] = ..., filled: _Optional[_Union[Filled, _Mapping]] = ..., invalidated: _Optional[_Union[Invalidated, _Mapping]] = ..., welcome: _Optional[_Union[Welcome, _Mapping]] = ..., got: _Optional[_Union[Got, _Mapping]] = ..., cleared: _Optional[_Union[Cleared, _Mapping]] = ...) -> None: ...

class Failed(_message.Message):
    __slots__ = ("code", "message", "opens_in_ms")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    OPENS_IN_MS_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    opens_in_ms: int
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., opens_in_ms: _Optional[int] = ...) -> None: ...

class GetOrLoadRequest(_message.Message):
    __slots__ = ("key", "wait_ms", "stale_ms")
    KEY_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    STALE_MS_FIELD_NUMBER: _ClassVar[int]
    key: str
    wait_ms: int
    stale_ms: int
    def __init__(self, key: _Optional[str] = ..., wait_ms: _Optional[int] = ..., stale_ms: _Optional[int] = ...) -> None: ...

class LoadEvent(_message.Message):
    __slots__ = ("cached", "granted", "renewed", "lost", "filled")
    CACHED_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    RENEWED_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    FILLED_FIELD_NUMBER: _ClassVar[int]
    cached: Cached
    granted: Grant
    renewed: Renewed
    lost: Lost
    filled: Filled
    def __init__(self, cached: _Optional[_Union[Cached, _Mapping]] = ..., granted: _Optional[_Union[Grant, _Mapping]] = ..., renewed: _Optional[_Union[Renewed, _Mapping]] = ..., lost: _Optional[_Union[Lost, _Mapping]] = ..., filled: _Optional[_Union[Filled, _Mapping]] = ...) -> None: ...

class Cached(_message.Message):
    __slots__ = ("value", "absent", "repeat", "stale")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    value: bytes
    absent: bool
    repeat: bool
    stale: bool
    def __init__(self, value: _Optional[bytes] = ..., absent: bool = ..., repeat: bool = ..., stale: bool = ...) -> None: ...

class FillRequest(_message.Message):
    __slots__ = ("token", "value", "absent", "ttl_ms", "failure")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    token: str
    value: bytes
    absent: bool
    ttl_ms: int
    failure: str
    def __init__(self, token: _Optional[str] = ..., value: _Optional[bytes] = ..., absent: bool = ..., ttl_ms: _Optional[int] = ..., failure: _Optional[str] = ...) -> None: ...

class Filled(_message.Message):
    __slots__ = ("stored", "stale")
    STORED_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    stored: bool
    stale: Cached
    def __init__(self, stored: bool = ..., stale: _Optional[_Union[Cached, _Mapping]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: _Optional[str] = ...) -> None: ...

class Got(_message.Message):
    __slots__ = ("cached",)
    CACHED_FIELD_NUMBER: _ClassVar[int]
    cached: Cached
    def __init__(self, cached: _Optional[_Union[Cached, _Mapping]] = ...) -> None: ...

class PutRequest(_message.Message):
    __slots__ = ("key", "value", "ttl_ms", "stale_ms", "if_absent")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    STALE_MS_FIELD_NUMBER: _ClassVar[int]
    IF_ABSENT_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: bytes
    ttl_ms: int
    stale_ms: int
    if_absent: bool
    def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ..., ttl_ms: _Optional[int] = ..., stale_ms: _Optional[int] = ..., if_absent: bool = ...) -> None: ...

class ClearRequest(_message.Message):
    __slots__ = ("prefix",)
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    def __init__(self, prefix: _Optional[str] = ...) -> None: ...

class Cleared(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class InvalidateRequest(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: _Optional[str] = ...) -> None: ...

class Invalidated(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class InspectRequest(_message.Message):
    __slots__ = ("name", "holders_only")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_ONLY_FIELD_NUMBER: _ClassVar[int]
    name: str
    holders_only: bool
    def __init__(self, name: _Optional[str] = ..., holders_only: bool = ...) -> None: ...

class LockState(_message.Message):
    __slots__ = ("name", "holders", "waiters", "capacity", "foreign", "holder_count", "waiter_count")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    FOREIGN_FIELD_NUMBER: _ClassVar[int]
    HOLDER_COUNT_FIELD_NUMBER: _ClassVar[int]
    WAITER_COUNT_FIELD_NUMBER: _ClassVar[int]
    name: str
    holders: _containers.RepeatedCompositeFieldContainer[Party]
    waiters: _containers.RepeatedCompositeFieldContainer[Party]
    capacity: int
    foreign: str
    holder_count: int
    waiter_count: int
    def __init__(self, name: _Optional[str] = ..., holders: _Optional[_Iterable[_Union[Party, _Mapping]]] = ..., waiters: _Optional[_Iterable[_Union[Party, _Mapping]]] = ..., capacity: _Optional[int] = ..., foreign: _Optional[str] = ..., holder_count: _Optional[int] = ..., waiter_count: _Optional[int] = ...) -> None: ...

class Party(_message.Message):
    __slots__ = ("label", "broker", "mode", "permits", "fence", "age_ms", "expires_in_ms", "kept", "owner", "lender")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    BROKER_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    PERMITS_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    AGE_MS_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_IN_MS_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    LENDER_FIELD_NUMBER: _ClassVar[int]
    label: str
    broker: str
    mode: LockMode
    permits: int
    fence: int
    age_ms: int
    expires_in_ms: int
    kept: bool
    owner: Owner
    lender: bool
    def __init__(self, label: _Optional[str] = ..., broker: _Optional[str] = ..., mode: _Optional[_Union[LockMode, str]] = ..., permits: _Optional[int] = ..., fence: _Optional[int] = ..., age_ms: _Optional[int] = ..., expires_in_ms: _Optional[int] = ..., kept: bool = ..., owner: _Optional[_Union[Owner, _Mapping]] = ..., lender: bool = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("prefix", "min_age_ms")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    MIN_AGE_MS_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    min_age_ms: int
    def __init__(self, prefix: _Optional[str] = ..., min_age_ms: _Optional[int] = ...) -> None: ...

class ForceReleaseRequest(_message.Message):
    __slots__ = ("name", "fence", "reason")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    name: str
    fence: int
    reason: str
    def __init__(self, name: _Optional[str] = ..., fence: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class Evicted(_message.Message):
    __slots__ = ("holders",)
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    holders: _containers.RepeatedCompositeFieldContainer[Party]
    def __init__(self, holders: _Optional[_Iterable[_Union[Party, _Mapping]]] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BrokerStatus(_message.Message):
    __slots__ = ("version", "topology", "granting", "detail", "streams", "holds", "waiters", "opens_in_ms", "id", "lease_ms", "memory_used_bytes", "memory_budget_bytes", "redis", "database", "dev")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
    GRANTING_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    OPENS_IN_MS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_MS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUDGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    REDIS_FIELD_NUMBER: _ClassVar[int]
    DATABASE_FIELD_NUMBER: _ClassVar[int]
    DEV_FIELD_NUMBER: _ClassVar[int]
    version: str
    topology: str
    granting: bool
    detail: str
    streams: int
    holds: int
    waiters: int
    opens_in_ms: int
    id: str
    lease_ms: int
    memory_used_bytes: int
    memory_budget_bytes: int
    redis: str
    database: int
    dev: bool
    def __init__(self, version: _Optional[str] = ..., topology: _Optional[str] = ..., granting: bool = ..., detail: _Optional[str] = ..., streams: _Optional[int] = ..., holds: _Optional[int] = ..., waiters: _Optional[int] = ..., opens_in_ms: _Optional[int] = ..., id: _Optional[str] = ..., lease_ms: _Optional[int] = ..., memory_used_bytes: _Optional[int] = ..., memory_budget_bytes: _Optional[int] = ..., redis: _Optional[str] = ..., database: _Optional[int] = ..., dev: bool = ...) -> None: ...

class GetDeadlocksRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Deadlocks(_message.Message):
    __slots__ = ("deadlocks",)
    DEADLOCKS_FIELD_NUMBER: _ClassVar[int]
    deadlocks: _containers.RepeatedCompositeFieldContainer[Deadlock]
    def __init__(self, deadlocks: _Optional[_Iterable[_Union[Deadlock, _Mapping]]] = ...) -> None: ...

class Deadlock(_message.Message):
    __slots__ = ("steps", "only_possible")
    class Step(_message.Message):
        __slots__ = ("owner", "broker", "holds", "awaits", "waited_ms")
        OWNER_FIELD_NUMBER: _ClassVar[int]
        BROKER_FIELD_NUMBER: _ClassVar[int]
        HOLDS_FIELD_NUMBER: _ClassVar[int]
        AWAITS_FIELD_NUMBER: _ClassVar[int]
        WAITED_MS_FIELD_NUMBER: _ClassVar[int]
        owner: Owner
        broker: str
        holds: str
        awaits: str
        waited_ms: int
        def __init__(self, owner: _Optional[_Union[Owner, _Mapping]] = ..., broker: _Optional[str] = ..., holds: _Optional[str] = ..., awaits: _Optional[str] = ..., waited_ms: _Optional[int] = ...) -> None: ...
    STEPS_FIELD_NUMBER: _ClassVar[int]
    ONLY_POSSIBLE_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[Deadlock.Step]
    only_possible: bool
    def __init__(self, steps: _Optional[_Iterable[_Union[Deadlock.Step, _Mapping]]] = ..., only_possible: bool = ...) -> None: ...

class GetHistoryRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class History(_message.Message):
    __slots__ = ("holds",)
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    holds: _containers.RepeatedCompositeFieldContainer[PastHold]
    def __init__(self, holds: _Optional[_Iterable[_Union[PastHold, _Mapping]]] = ...) -> None: ...

class PastHold(_message.Message):
    __slots__ = ("name", "owner", "label", "broker", "mode", "fence", "waited_ms", "held_ms", "ended_at_ms", "ending", "cause")
    class Ending(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ENDING_UNSPECIFIED: _ClassVar[PastHold.Ending]
        ENDING_RELEASED: _ClassVar[PastHold.Ending]
        ENDING_LOST: _ClassVar[PastHold.Ending]
        ENDING_FORCED: _ClassVar[PastHold.Ending]
        ENDING_NOT_GRANTED: _ClassVar[PastHold.Ending]
    ENDING_UNSPECIFIED: PastHold.Ending
    ENDING_RELEASED: PastHold.Ending
    ENDING_LOST: PastHold.Ending
    ENDING_FORCED: PastHold.Ending
    ENDING_NOT_GRANTED: PastHold.Ending
    NAME_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    BROKER_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    WAITED_MS_FIELD_NUMBER: _ClassVar[int]
    HELD_MS_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_MS_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    name: str
    owner: Owner
    label: str
    broker: str
    mode: LockMode
    fence: int
    waited_ms: int
    held_ms: int
    ended_at_ms: int
    ending: PastHold.Ending
    cause: str
    def __init__(self, name: _Optional[str] = ..., owner: _Optional[_Union[Owner, _Mapping]] = ..., label: _Optional[str] = ..., broker: _Optional[str] = ..., mode: _Optional[_Union[LockMode, str]] = ..., fence: _Optional[int] = ..., waited_ms: _Optional[int] = ..., held_ms: _Optional[int] = ..., ended_at_ms: _Optional[int] = ..., ending: _Optional[_Union[PastHold.Ending, str]] = ..., cause: _Optional[str] = ...) -> None: ...

class GetBusiestRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Busiest(_message.Message):
    __slots__ = ("by_grants", "by_waiting", "window_ms")
    class Name(_message.Message):
        __slots__ = ("name", "grants", "waited_ms")
        NAME_FIELD_NUMBER: _ClassVar[int]
        GRANTS_FIELD_NUMBER: _ClassVar[int]
        WAITED_MS_FIELD_NUMBER: _ClassVar[int]
        name: str
        grants: int
        waited_ms: int
        def __init__(self, name: _Optional[str] = ..., grants: _Optional[int] = ..., waited_ms: _Optional[int] = ...) -> None: ...
    BY_GRANTS_FIELD_NUMBER: _ClassVar[int]
    BY_WAITING_FIELD_NUMBER: _ClassVar[int]
    WINDOW_MS_FIELD_NUMBER: _ClassVar[int]
    by_grants: _containers.RepeatedCompositeFieldContainer[Busiest.Name]
    by_waiting: _containers.RepeatedCompositeFieldContainer[Busiest.Name]
    window_ms: int
    def __init__(self, by_grants: _Optional[_Iterable[_Union[Busiest.Name, _Mapping]]] = ..., by_waiting: _Optional[_Iterable[_Union[Busiest.Name, _Mapping]]] = ..., window_ms: _Optional[int] = ...) -> None: ...

class GetFleetRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Fleet(_message.Message):
    __slots__ = ("brokers",)
    class Member(_message.Message):
        __slots__ = ("id", "lease_ms", "version", "uptime_ms")
        ID_FIELD_NUMBER: _ClassVar[int]
        LEASE_MS_FIELD_NUMBER: _ClassVar[int]
        VERSION_FIELD_NUMBER: _ClassVar[int]
        UPTIME_MS_FIELD_NUMBER: _ClassVar[int]
        id: str
        lease_ms: int
        version: str
        uptime_ms: int
        def __init__(self, id: _Optional[str] = ..., lease_ms: _Optional[int] = ..., version: _Optional[str] = ..., uptime_ms: _Optional[int] = ...) -> None: ...
    BROKERS_FIELD_NUMBER: _ClassVar[int]
    brokers: _containers.RepeatedCompositeFieldContainer[Fleet.Member]
    def __init__(self, brokers: _Optional[_Iterable[_Union[Fleet.Member, _Mapping]]] = ...) -> None: ...
