"""What a site's configuration adds to submit files."""

from kuntur.classad import Ad


def test_extended_commands_take_the_type_of_their_samples(desk):
    desk.configure("""
        EXTENDED_SUBMIT_COMMANDS @=end
            LongJob = false
            Team = "string"
            Hours = 1
            accounting_group_user = error
        @end
    """)
    job = desk.job("longjob = 1\nteam = deep sea\nhours = 2 * 4")
    assert [job.value(name) for name in ("LongJob", "Team", "Hours")] == [True, "deep sea", 8]
    assert desk.warnings == []
    assert "job.sub:2: Hours: -1 is less than 0" in desk.refusal("hours = -1")
    assert "does not allow" in desk.refusal("accounting_group_user = ben")


def test_a_template_takes_arguments(desk):
    desk.configure("""
        SUBMIT_TEMPLATE_NAMES = Torch
        SUBMIT_TEMPLATE_Torch @=end
            if ! $(1?)
                error : name a version
            endif
            arguments = $(1) $(2:cpu)
        @end
    """)
    assert desk.arguments("use template : torch(2.4)") == ["2.4 cpu"]
    assert "name a version" in desk.refusal("use template : Torch")


def test_the_sites_attributes_yield_to_commands_unless_forced(desk):
    desk.configure("""
        SUBMIT_ATTRS = JobPrio, +JobBatchName
        SUBMIT_EXPRS = Site
        JobPrio = 1
        JobBatchName = "site"
        Site = "lima"
    """)
    job = desk.job("priority = 2\nbatch_name = mine")
    assert [job.value(name) for name in ("JobPrio", "JobBatchName", "Site")] == [2, "site", "lima"]


def test_a_setting_for_vanilla_jobs_replaces_that_for_all(desk):
    desk.configure("DEFAULT_RANK = 1\nAPPEND_RANK = 10\nAPPEND_RANK_VANILLA = Speed")
    assert desk.job("").value("Rank", Ad({"Speed": 100})) == 101
    assert desk.job("universe = local\nrank = 2").value("Rank") == 12


def test_the_site_may_bound_a_cluster_and_forbid_getenv(desk):
    desk.configure("SUBMIT_MAX_PROCS_IN_CLUSTER = 2\nSUBMIT_ALLOW_GETENV = false")
    assert len(desk.jobs("getenv = PATH\nqueue 2")) == 2
    assert "SUBMIT_MAX_PROCS_IN_CLUSTER" in desk.refusal("queue 2\nqueue")
    assert "does not allow getenv" in desk.refusal("getenv = true")
