"""Makes the OpenGL driver look older, or faulty."""

from glsw.buffers import programs
from glsw.buffers.device import Device


def disguise(monkeypatch, **facts):
    start = Device.__init__

    def disguised(device, *arguments):
        start(device, *arguments)
        vars(device).update(facts)

    monkeypatch.setattr(Device, "__init__", disguised)


def break_shader(monkeypatch, name, old, new):
    original = programs.shader_source

    def edited(file, defines):
        source = original(file, defines)
        assert file != name or old in source
        return source.replace(old, new) if file == name else source

    monkeypatch.setattr(programs, "shader_source", edited)


def fallbacks(caplog):
    return [message for message in caplog.messages if "falling back" in message]
