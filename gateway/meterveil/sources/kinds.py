"""The kinds of source. Each is imported only when it is configured, to keep the daemon small."""

from pkgutil import resolve_name

from meterveil.sources.source import SourceSettings

SETTINGS_BY_KIND = {
    "p1": "meterveil.sources.pushing:P1Source",
    "sml": "meterveil.sources.pushing:SmlSource",
    "tic": "meterveil.sources.pushing:TicSource",
    "han": "meterveil.sources.pushing:HanSource",
    "modbus": "meterveil.sources.modbus:ModbusSource",
    "http": "meterveil.sources.http_polling:HttpSource",
    "mqtt": "meterveil.sources.mqtt:MqttSource",
    "file": "meterveil.sources.file:FileSource",
    "simulator": "meterveil.sources.simulator:SimulatorSource",
}


def settings_class(kind: str) -> type[SourceSettings]:
    found: type[SourceSettings] = resolve_name(SETTINGS_BY_KIND[kind])
    return found
