"""The `[probe]` table."""

from pydantic import SecretStr

from streams.validation import ExistingFile, Section


class ProbeSettings(Section):
    enabled: bool = False
    # The servers' API key, which /metrics does not require. Without it, a probe uses the scrape's credentials.
    bearer_token: SecretStr | None = None
    bearer_token_file: ExistingFile | None = None
