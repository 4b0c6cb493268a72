"""Makes the OpenGL driver look older, or faulty."""

from glsw.buffers import device, programs
from glsw.buffers.device import Device


def disguise(monkeypatch, **facts):
    start = Device.__init__

    def disguised(opened, *arguments):
        start(opened, *arguments)
        vars(opened).update(facts)

    monkeypatch.setattr(Device, "__init__", disguised)


def break_shader(monkeypatch, name, old, new, only_if=lambda defines: True):
    original = programs.shader_source

    def edited(file, defines):
        source = original(file, defines)
        if file != name or not only_if(defines):
            return source
        assert old in source
        return source.replace(old, new)

    for module in (programs, device):
        monkeypatch.setattr(module, "shader_source", edited)


def fallbacks(caplog):
    return [message for message in caplog.messages if "falling back" in message]
