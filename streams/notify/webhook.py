"""Posts the finding's CloudEvent unchanged, signed as Standard Webhooks specifies."""

import base64
import hmac
import time

from streams.notify.receiver import Notification, Receiver
from streams.notify.transport import Post

_MIN_KEY_BYTES = 24


class Webhook(Receiver):
    is_verbatim = True

    def post(self, notification: Notification) -> Post:
        notice, event_id, now_seconds = notification.notice, notification.notice.event_id, int(time.time())
        signature = hmac.digest(_key(self.secret()), f"{event_id}.{now_seconds}.".encode() + notice.encoded, "sha256")
        headers = {
            "Content-Type": "application/cloudevents+json",
            "webhook-id": event_id,
            "webhook-timestamp": str(now_seconds),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        return Post(self.url(), notice.encoded, headers)

    def secret_problem(self, secret: str) -> str | None:
        if len(_key(secret)) < _MIN_KEY_BYTES:
            return f"should be whsec_ and {_MIN_KEY_BYTES} or more bytes in base64: whsec_$(openssl rand -base64 32)"
        return None


def _key(secret: str) -> bytes:
    try:
        return base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        return b""
