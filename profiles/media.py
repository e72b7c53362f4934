"""An image, a sound or a video in any API's spelling, as a part that vLLM can load."""

from typing import Any

from spectune.profiles.profile import ProfileError

_MODALITIES = ("image", "audio", "video")
_EMBEDDINGS = ("image_embeds", "audio_embeds", "video_embeds", "prompt_embeds")
#: Gemini's, whose MIME type says what they hold.
_BLOBS = ("inline_data", "file_data", "inlineData", "fileData")
MEDIA_TYPES = (
    *(form.format(modality) for modality in _MODALITIES for form in ("{}", "{}_url", "input_{}")),
    *_EMBEDDINGS,
    *_BLOBS,
)
_URL_KEYS = ("url", "file_uri", "fileUri", "value", "path")
_MIME_KEYS = ("media_type", "mime_type", "mimeType")
_SCHEMES = ("http://", "https://", "data:", "file://")


def media_part(kind: str, part: dict[str, Any]) -> dict[str, Any]:
    if kind in _EMBEDDINGS:
        if not part.get("data" if kind == "prompt_embeds" else kind):
            raise ProfileError(f"the `{kind}` part holds no embeddings. Add them, or remove the part.")
        return part | {"type": kind}
    holder: Any = next((part[key] for key in (*MEDIA_TYPES, "source") if part.get(key)), {})
    source = part | (holder if isinstance(holder, dict) else {"url": holder})
    if kind == "input_audio" and isinstance(holder, dict) and holder.get("data") and holder.get("format"):
        return part | {"type": kind}

    mime = str(_first(source, _MIME_KEYS))
    modality = next((each for each in _MODALITIES if each in kind or mime.startswith(each)), None)
    if modality is None:
        raise ProfileError("vLLM's chat endpoint takes no file but an image, a sound or a video.")
    url, data = _first(source, _URL_KEYS), _first(source, ("data", "base64"))
    if not url and mime and isinstance(data, str) and data:
        url = f"data:{mime};base64,{data}"
    if not isinstance(url, str) or not url.lower().startswith(_SCHEMES):
        raise ProfileError(
            f"the {modality} has no URL that vLLM can load. A path, an id or a place kept for it is not "
            "enough: give an http(s) or data: URL, or a file:// URL under vLLM's --allowed-local-media-path."
        )
    name = f"{modality}_url"
    if part.get("type") == name and isinstance(part.get(name), dict) and part[name].get("url") == url:
        return part
    return {"type": name, name: {"url": url}}


def _first(source: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((source[key] for key in keys if source.get(key)), "")
