"""What a job asks to have recorded in its ad and its log."""

from kuntur.classad import UNDEFINED


def test_machine_attributes_of_past_runs_keep_a_job_off_the_machine_that_it_failed_on(world):
    world.configure("SYSTEM_JOB_MACHINE_ATTRS = Cpus, machine\nBAD_MACHINE_REST = 0")
    world.submit("""
        job_machine_attrs = Machine, Rack
        job_machine_attrs_history_length = 2
        requirements = TARGET.Machine =!= MachineAttrMachine0
        max_retries = 5
        queue
    """)
    world.add_machine("other", Rack="7")
    seen = []
    for _ in range(3):
        seen.append(world.get("1.0", *(f"MachineAttr{n}" for n in ("Machine0", "Rack0", "Rack1"))))
        world.finish("1.0", 1)
    assert seen == [("node", UNDEFINED, UNDEFINED), ("other", 7, UNDEFINED), ("node", UNDEFINED, 7)]
    assert world.get("1.0", "MachineAttrCpus0", "MachineAttrMachine2") == (1, UNDEFINED)


def test_the_execute_event_shows_the_attributes_asked_for(world):
    world.submit("ulog_execute_attrs = Machine, Missing\nqueue")
    shown = world.events["1.0"][1].details["Attributes"]
    assert (shown["Machine"], shown["Cpus"], "Missing" in shown) == ('"node"', "1", False)


def test_each_event_is_followed_by_the_attributes_asked_for_and_its_own(world):
    world.submit("job_ad_information_attrs = Double, ExitCode\n+Double = 2 * ProcId\nqueue 2")
    world.finish("1.1", 3)
    events = world.events["1.1"]
    assert [event.code for event in events] == [0, 28, 1, 28, 5, 28]
    first, last = events[1].details["Attributes"], events[-1].details["Attributes"]
    assert first == {"Double": "2", "SubmitHost": '"<pool>"', "TriggerEventTypeNumber": "0"}
    assert (last["ExitCode"], last["ReturnValue"]) == ("3", "3")
