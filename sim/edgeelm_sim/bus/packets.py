"""The two framings: Feetech's FT-SCS protocol, and DYNAMIXEL Protocol 2.0."""

from typing import NamedTuple

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83  # the same in both
BROADCAST = 0xFE


class Instruction(NamedTuple):
    id: int
    code: int
    parameters: bytes


class Framing:
    """header, id, length, body, check. The length counts body and check."""

    header: bytes
    word: int  # bytes in a length, an address and the check

    def __init__(self) -> None:
        self._received = b""

    def feed(self, data: bytes) -> list[Instruction]:
        """The instructions that these bytes complete. Damaged ones are passed over."""
        found, rest, body = [], self._received + data, len(self.header) + 1 + self.word
        while (start := rest.find(self.header)) >= 0 and len(rest := rest[start:]) >= body:
            id = rest[len(self.header)]
            end = body + int.from_bytes(rest[body - self.word : body], "little")
            possible = id != 0xFF and body + self.word < end <= 1024
            if possible and len(rest) < end:
                break
            packet, check = rest[: end - self.word], rest[end - self.word : end]
            if possible and check == self._check(packet):
                content = self._unstuffed(packet[body:])
                found.append(Instruction(id, content[0], content[1:]))
                rest = rest[end:]
            else:
                rest = rest[1:]
        self._received = rest[-1024:]
        return found

    def status(self, id: int, error: int, parameters: bytes) -> bytes:
        """A servo's answer."""
        body = self._status_body(bytes([error]) + parameters)
        length = (len(body) + self.word).to_bytes(self.word, "little")
        packet = self.header + bytes([id]) + length + body
        return packet + self._check(packet)

    def _check(self, packet: bytes) -> bytes:
        raise NotImplementedError

    def _unstuffed(self, body: bytes) -> bytes:
        return body

    def _status_body(self, content: bytes) -> bytes:
        return content


class FeetechFraming(Framing):
    header, word = b"\xff\xff", 1

    def _check(self, packet: bytes) -> bytes:
        return bytes([~sum(packet[2:]) & 0xFF])


class DynamixelFraming(Framing):
    header, word = b"\xff\xff\xfd\x00", 2

    def _check(self, packet: bytes) -> bytes:
        crc = 0  # CRC-16 with the polynomial 0x8005, most significant bit first
        for byte in packet:
            crc ^= byte << 8
            for _ in range(8):
                crc = (crc << 1 ^ (0x8005 if crc & 0x8000 else 0)) & 0xFFFF
        return crc.to_bytes(2, "little")

    def _unstuffed(self, body: bytes) -> bytes:
        return body.replace(b"\xff\xff\xfd\xfd", b"\xff\xff\xfd")

    def _status_body(self, content: bytes) -> bytes:
        return (b"\x55" + content).replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
