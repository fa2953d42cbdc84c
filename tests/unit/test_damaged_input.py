"""Damaged certificates, annotations and records, and impossible times, get a message, and never a traceback."""

import ssl

import pytest

from plugins.module_utils._backup.restore_secrets import _last_moment
from plugins.module_utils._features.charts.history import packed
from plugins.module_utils._features.charts.record import _attempt_in
from plugins.module_utils._input import pem
from plugins.module_utils._input.failure import Failure
from plugins.module_utils._manifests.sets import ManifestSet, overridden
from plugins.module_utils._objects.marks import ADOPTED, DECLARED
from plugins.module_utils._objects.stored import Stored
from tools.cluster.pki import Authority

COMMON_NAME_AS_TEXT = b"\x55\x04\x03\x0c"
KEY_USAGE, BASIC_CONSTRAINTS = b"\x06\x03\x55\x1d\x0f", b"\x06\x03\x55\x1d\x13"


def certificate_with(old, new):
    whole = ssl.PEM_cert_to_DER_cert(Authority("ca").cert_pem)
    assert old in whole
    return ssl.DER_cert_to_PEM_cert(whole.replace(old, new))


@pytest.mark.parametrize("tag", [b"\x03", b"\x01"])
def test_a_certificate_with_a_damaged_name(tag):
    with pytest.raises(Failure, match="certificate 1 is damaged"):
        pem.path_to_root(pem.certificates(certificate_with(COMMON_NAME_AS_TEXT, COMMON_NAME_AS_TEXT[:-1] + tag)))


def test_a_certificate_with_an_extension_twice():
    (certificate,) = pem.certificates(certificate_with(KEY_USAGE, BASIC_CONSTRAINTS))
    with pytest.raises(Failure, match="damaged extension"):
        pem.is_authority(certificate)


@pytest.mark.parametrize("text", ['{"f:data":{"f:key":2}}', '{"f:data":{"f:key":["a"]}}', '{"f:ports":{"k:80":{}}}'])
def test_a_damaged_record_of_what_a_set_has_overridden(text):
    ours = ManifestSet("ours")
    with pytest.raises(Failure, match="is damaged"):
        overridden(ours, {"metadata": {"annotations": {ours.borrowed_annotation: text}}})


@pytest.mark.parametrize("content", [2, [], {}, {"id": "a", "serial": 1, "release": "a", "event": "a", "former": [1]}])
def test_a_damaged_attempt_in_a_charts_record(content):
    with pytest.raises(Failure, match="is damaged"):
        _attempt_in({"attempt": packed(content)})


@pytest.mark.parametrize("annotation", [DECLARED, ADOPTED])
def test_a_list_of_keys_with_something_else_in_it(annotation):
    stored = Stored({"metadata": {"annotations": {annotation: '{"data":[{"":"a"}]}'}}, "data": {"a": "YQ=="}})
    with pytest.raises(Failure, match="is damaged"):
        _ = stored.foreign_keys


def test_a_time_to_restore_from_that_is_before_the_year_1_in_utc():
    with pytest.raises(Failure, match="as_of must be a date or a time"):
        _last_moment("0001-01-01T00:00:00+01:00")
