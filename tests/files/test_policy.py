import pytest

from votary.errors import InputError
from votary.files.policy import choose_policies, read_limits, read_policies
from votary.messages import Limits, Policy


@pytest.fixture
def toml(tmp_path):
    def toml(content):
        (tmp_path / "policy.toml").write_text(content)
        return tmp_path / "policy.toml"

    return toml


def test_a_lone_domain_is_chosen_and_the_flag_overrides_its_target(toml):
    policies = choose_policies(toml('[domains.mail]\nmax_error = 0.1\npanel = ["a"]'), None, 0.02)
    assert policies.of(policies.domain) == Policy(max_error=0.02, panel=("a",))
    assert policies.domain == "mail"


def test_a_domain_that_the_file_lacks_does_not_silently_get_the_defaults(toml):
    policies = choose_policies(toml("[domains.mail]\n[domains.chat]"), None, None)
    with pytest.raises(InputError, match="--domain from mail, chat"):
        policies.of(policies.domain)


def test_limits_are_read_from_the_same_file(toml):
    assert read_limits(toml("[limits]\nopen_cases = 9")) == Limits(open_cases=9)


@pytest.mark.parametrize("target", [0, 5, float("nan")])
def test_a_target_outside_zero_to_one_is_refused(target):
    with pytest.raises(InputError, match=r"--max-error .*0.05 is 5%"):
        choose_policies(None, None, target)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no policy"),
        ("[domains.a", "not TOML"),
        ("max_error = 0.1", "belongs under"),
        ("[domain.a]", "did you mean `domains`"),
        ("[domains.a]\nmax_eror = 0.1", "did you mean `max_error`"),
        ("[domains.a]\nmax_error = 5", r"\[domains.a\].*`max_error`"),
        ("[domains.a]\nmax_error = nan", "`max_error`"),
        ('[domains.a]\npanel = ["x"]\nquorum = 2', "more than the agents"),
        ("version = 2\n[domains.a]", "this release reads 1"),
    ],
)
def test_a_bad_policy_is_refused_with_the_setting(toml, content, message):
    with pytest.raises(InputError, match=f"policy.toml.*{message}"):
        read_policies(toml(content))
