"""The parts of the v1 operator API's JSON that the ledger reads. Lists stay raw, to be read item by item."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from projections.model.events import DEFAULT_PORT

Word = Annotated[str, Meta(min_length=1, max_length=4096)]

TERMINAL_STATES = frozenset(
    f"TASK_{name}" for name in ("FINISHED", "FAILED", "KILLED", "ERROR", "LOST", "DROPPED", "GONE", "GONE_BY_OPERATOR")
)


class Id(Struct, frozen=True):
    value: Word


class AgentInfo(Struct):
    id: Id
    hostname: str = ""
    port: Annotated[int, Meta(ge=0, le=65_535)] = DEFAULT_PORT
    resources: Raw = Raw()
    attributes: Any = None
    domain: Any = None


class Agent(Struct):
    agent_info: AgentInfo
    active: bool = True
    deactivated: bool = False
    total_resources: Raw = Raw()
    allocated_resources: Raw = Raw()


class Status(Struct):
    task_id: Id | None = None
    state: str = ""
    timestamp: Any = None


class Task(Struct):
    task_id: Id
    framework_id: Id
    agent_id: Id
    name: str = ""
    state: str = ""
    resources: Raw = Raw()
    statuses: list[Status] = []


class ExecutorInfo(Struct):
    executor_id: Id
    framework_id: Id
    name: str = ""
    resources: Raw = Raw()


class Executor(Struct):
    executor_info: ExecutorInfo
    agent_id: Id


class Capability(Struct):
    type: str = ""


class FrameworkInfo(Struct):
    id: Id
    name: str | None = None
    role: str | None = None
    roles: list[str] = []
    capabilities: list[Capability] = []


class Framework(Struct):
    framework_info: FrameworkInfo


class Agents(Struct):
    agents: list[Raw] = []
    recovered_agents: list[Raw] = []


class Tasks(Struct):
    tasks: list[Raw] = []
    unreachable_tasks: list[Raw] = []
    completed_tasks: list[Raw] = []
    orphan_tasks: list[Raw] = []


class Executors(Struct):
    executors: list[Raw] = []
    orphan_executors: list[Raw] = []


class Frameworks(Struct):
    frameworks: list[Raw] = []
    completed_frameworks: list[Raw] = []


class State(Struct):
    get_agents: Agents | None = None
    get_tasks: Tasks | None = None
    get_executors: Executors | None = None
    get_frameworks: Frameworks | None = None


class Subscribed(Struct):
    get_state: State | None = None
    heartbeat_interval_seconds: float | None = None


class TaskAdded(Struct):
    task: Task


class TaskUpdated(Struct):
    framework_id: Id
    status: Status
    state: str = ""


class AgentAdded(Struct):
    agent: Agent


class AgentRemoved(Struct):
    agent_id: Id


class FrameworkChanged(Struct):
    framework: Framework


class Flag(Struct):
    name: str
    value: str = ""


class Flags(Struct):
    flags: list[Flag] = []


class Message(Struct):
    """A reply, or an event of the stream. The v0 endpoints have `slaves`."""

    type: str = ""
    get_state: State | None = None
    get_agents: Agents | None = None
    get_flags: Flags | None = None
    subscribed: Subscribed | None = None
    task_added: Raw = Raw()
    task_updated: Raw = Raw()
    agent_added: Raw = Raw()
    agent_removed: Raw = Raw()
    framework_added: Raw = Raw()
    framework_updated: Raw = Raw()
    framework_removed: Raw = Raw()
    slaves: Raw = Raw()
    master_hostname: Raw = Raw()
