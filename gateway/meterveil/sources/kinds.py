"""The kinds of source. Each is imported only when it is configured, to keep the daemon small."""

from pkgutil import resolve_name

from meterveil.sources.source import SourceSettings

SETTINGS_BY_KIND = {
    "mqtt": "meterveil.sources.mqtt:MqttSource",
    "file": "meterveil.sources.file:FileSource",
    "simulator": "meterveil.sources.simulator:SimulatorSource",
}


def settings_class(kind: str) -> type[SourceSettings]:
    found: type[SourceSettings] = resolve_name(SETTINGS_BY_KIND[kind])
    return found
