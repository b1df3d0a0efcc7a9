from cytorule.app.tasks import NOT_OFFERED, TASKS, WAYS, AppFace, rarer_fields, shown_fields, words_of
from cytorule.cli.app import options_by_command
from cytorule.cli.main import parser

OPTIONS = options_by_command(parser())


def test_each_form_offers_every_option_of_its_command():
    for command, task in TASKS.items():
        offered = set()
        for way in WAYS:
            fields = shown_fields(task, {"way": way}) + rarer_fields(task, OPTIONS[command], {"way": way})
            offered |= {field.parameter for field in fields}
        assert offered == {option.parameter for option in OPTIONS[command]} - set(NOT_OFFERED), command


def test_no_answer_can_become_an_option():
    values = {"way": "gates", "data": ["-a.fcs"], "gates": "g.wsp", "keep": ["--out"], "max_leak": "1%; b=2%"}
    values |= {"label": "left from another way", "allow_small": True}
    arguments = parser().parse_args(words_of(TASKS["cells fit"], OPTIONS["cells fit"], values, "run"))
    assert (str(arguments.data[0]), arguments.keep, str(arguments.out)) == ("-a.fcs", ["--out"], "run")
    assert (arguments.max_leak, arguments.label, arguments.allow_small) == (
        [("*", 0.01), ("b", 0.02)],
        None,
        True,
    )
    values = {"model": "m.json", "files": ["--scheduler=x"]}
    assert (
        parser().parse_args(words_of(TASKS["cells apply"], OPTIONS["cells apply"], values, "run")).scheduler
        is None
    )


def test_messages_name_the_fields_of_the_form():
    face = AppFace("cells fit")
    assert face.option("max_leak") == "“Leak that you can tolerate”"
    assert face.option("group", "none") == "“Donor or sample: none”"
    assert face.command("cells calibrate") == "“Calibrate a rule”"


def test_no_hint_spells_an_option_of_the_command_line():
    for command, task in TASKS.items():
        for field in rarer_fields(task, OPTIONS[command], {}):
            assert "--" not in field.hint, (command, field.parameter)
