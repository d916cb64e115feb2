"""What the gateway is asked, and what it asks of a session's extensions. No provider's own format appears here."""

from inspan.bus.codec import JsonStruct
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import AssistantMessage, ModelMessage, ThinkingLevel, ToolDeclaration
from inspan.bus.model.models import Model, ModelRef
from inspan.bus.transport.wire import Notification, Request
from inspan.common.json_values import JsonObject


class GatewayOverrides(JsonStruct, frozen=True):
    """How one session's project and extensions change what the gateway does for it."""

    session: str
    settings: JsonObject = {}
    providers: dict[str, JsonObject] = {}  # as in `models.json`
    apis: tuple[str, ...] = ()  # that its extensions speak
    hooks: tuple[str, ...] = ()


class ResolvedModel(JsonStruct, frozen=True):
    """The model that a `ResolveModel` picked, and whether it can be used."""

    model: Model
    thinking: ThinkingLevel | None = None  # from a `:level` suffix
    unusable: str | None = None  # why no request can be made yet (no key, say), and the cure
    secrets: tuple[str, ...] = ()  # the provider keys known for this caller, to mask in tool output
    warnings: tuple[str, ...] = ()  # the entries of `models.json` and `auth.json` that were skipped


class ResolveModel(Request[ResolvedModel], frozen=True):
    """Picks a model: `pattern`, else `current`, else the scope, the saved default or whatever has a key."""

    caller: Caller
    pattern: str | None = None  # [provider/]name[:level], exact or fuzzy
    provider: str | None = None
    current: ModelRef | None = None  # the session's own
    scope: tuple[str, ...] = ()  # patterns and globs from --models
    overrides: GatewayOverrides | None = None


class ListModels(Request[list[Model]], frozen=True):
    """Asks for the models that a caller can choose from."""

    caller: Caller
    search: str = ""
    usable_only: bool = True
    scope: tuple[str, ...] = ()  # if given, only the models that match, in this order
    overrides: GatewayOverrides | None = None


class Generate(Request[AssistantMessage], frozen=True):
    """One model request. A provider's failure is an answer too: a message that ends in `error`.

    The gateway remembers each `conversation`, so the history is its first `keep` messages and then
    `messages`. If it holds fewer than `keep`, the request fails with the code `stale`.
    """

    work: str
    caller: Caller
    model: ModelRef
    messages: tuple[ModelMessage, ...]
    thinking: ThinkingLevel = "off"
    conversation: str | None = None  # None: a one-off request, which uses no prompt cache without a `cache_key`
    keep: int = 0
    context_tokens: int = 0  # an estimate, to fit the output limit into the window
    live: bool = False  # send `Progress`
    low_latency: bool = False  # and send it at once, for a browser. A terminal draws too seldom to gain by that
    max_tokens: int | None = None  # a lower output limit than the model's own
    overrides: GatewayOverrides | None = None
    must_call: bool = False  # allow only a tool call, where the server can
    cache_key: str | None = None  # routes requests that begin alike to one cache. None: the conversation
    cache_points: tuple[int, ...] = ()  # at most two lengths of the history, at which later requests may depart from it
    refresh: bool = False  # it repeats the last request only to keep that cached, so it is never altered or retried


class _ToExtensions(JsonStruct, frozen=True):
    """A request from the gateway to a session's extensions, through the coordinator."""

    session: str
    work: str
    model: Model


class OutgoingRequest(JsonStruct, frozen=True):
    """An HTTP request to a provider, as extensions may see and change it."""

    headers: dict[str, str]  # without the credentials, which are added afterwards
    payload: JsonObject


class BeforeRequest(Request[OutgoingRequest], _ToExtensions, frozen=True):
    """Lets extensions change a request before it is sent."""

    outgoing: OutgoingRequest


class AfterResponse(Request[None], _ToExtensions, frozen=True):
    """Tells extensions the status and headers of a provider's response."""

    status: int
    headers: dict[str, str]


class StreamReply(Request[AssistantMessage], _ToExtensions, frozen=True):
    """Asks an extension for a reply, through an API that it implements. The gateway prices the answer."""

    system: str
    tools: tuple[ToolDeclaration, ...]
    messages: tuple[ModelMessage, ...]  # without system messages, and with a result for every call
    thinking: ThinkingLevel
    max_tokens: int
    base_url: str
    key: str


class Remember(Request[None], frozen=True):
    """Updates a conversation as `Generate` does, but asks no model. A long history is sent ahead in such pieces."""

    conversation: str
    keep: int
    messages: tuple[ModelMessage, ...]


class ForgetConversation(Notification, frozen=True):
    """Lets the gateway drop the history that it remembers for a conversation."""

    conversation: str


class ProviderStatus(JsonStruct, frozen=True):
    """A provider, and where a caller's key for it comes from."""

    id: str
    name: str
    key_variable: str | None = None  # where a key is usually put
    key_source: str | None = None  # `--api-key`, `auth.json`, `models.json` or a variable's name; never the key
    unusable: str | None = None  # why it has no key although it needs one, and the cure
    local: bool = False  # a server of one's own, which may not be running
    configured: bool = False  # `auth.json` or `models.json` has an entry for it
    incidental: bool = False  # it could use a credential that may be there for something else, but only if named
    cloud: str | None = None  # the cloud credentials that it takes in place of a key, in words
    ignored_keys: tuple[str, ...] = ()  # of its entry in `models.json`, which have no effect
    skipped: tuple[str, ...] = ()  # what is wrong with the parts of that entry that are not used
    needed_variables: tuple[str, ...] = ()  # that its address needs and that are not set


class ListProviders(Request[list[ProviderStatus]], frozen=True):
    """Asks for every provider's status."""

    caller: Caller


class SecretsRenewed(Notification, frozen=True):
    """Tokens that the gateway has got since sessions were told what to mask."""

    secrets: tuple[str, ...]

    def __repr__(self) -> str:
        return "SecretsRenewed(...)"


class SignInAttempt(JsonStruct, frozen=True):
    """A sign-in that waits for the browser. The frontend holds it meanwhile, so the gateway may restart."""

    provider: str
    url: str  # the page to open
    redirect_uri: str
    verifier: str  # PKCE's
    state: str | None = None


class BeginSignIn(Request[SignInAttempt], frozen=True):
    """Starts a sign-in with ChatGPT or OpenRouter."""

    caller: Caller
    provider: str
    origin: str  # where the frontend listens for the redirect
    other_account: bool = False


class FinishSignIn(Request[str], frozen=True):
    """Trades the redirect's code for a login, and saves that. The answer is for the user."""

    caller: Caller
    attempt: SignInAttempt
    address: str  # that the browser ended on


class SignOut(Request[str], frozen=True):
    """Removes and revokes the ChatGPT sign-in. The answer is for the user."""

    caller: Caller


class CatalogueRefreshed(JsonStruct, frozen=True):
    """The answer to `RefreshCatalogue`."""

    models: int
    added: int  # of those, how many were not known before


class RefreshCatalogue(Request[CatalogueRefreshed], frozen=True):
    """Downloads current limits and prices. Nothing else ever does."""

    caller: Caller
    url: str | None = None  # a mirror of models.dev
