from pools import until

JOB = "executable = /bin/true\nhold = true\n{}\nqueue"
SITE = """
    EXTENDED_SUBMIT_COMMANDS @=end
        Project = "string"
        Weight = 0+0
    @end
    EXTENDED_SUBMIT_HELPFILE = help.txt
    SUBMIT_TEMPLATE_NAMES = Big
    SUBMIT_TEMPLATE_Big = request_cpus = $(1:2)
    JOB_TRANSFORM_NAMES = Tag
    JOB_TRANSFORM_Tag = EVALSET Tag toUpper(Project)
    SUBMIT_REQUIREMENT_NAMES = Few
    SUBMIT_REQUIREMENT_Few = RequestCpus <= 2
    SUBMIT_REQUIREMENT_Few_REASON = "two cores at most"
"""


def refused(result, message):
    return result.returncode == 1 and message in result.stderr


def test_the_manager_enforces_what_it_last_read(pool):
    def submit(lines, **options):
        return pool.attempt("condor_submit", "-", stdin=JOB.format(lines), **options)

    early = pool.submit(JOB.format("request_cpus = 3"))
    pool.configure(SITE)
    (pool.config.parent / "help.txt").write_text("Ask at the desk.")
    assert pool.attempt("condor_config_val", "-schedd", "JOB_TRANSFORM_NAMES").returncode == 1
    pool.run("condor_reconfig")
    assert pool.run("condor_config_val", "-schedd", "JOB_TRANSFORM_NAMES") == "Tag\n"
    assert "Ask at the desk." in pool.run("condor_submit", "-capabilities")

    job = pool.submit(JOB.format("project = a b\nweight = RequestCpus * 2\nuse template : Big"))
    assert pool.run("condor_q", job, "-af", "Tag", "Weight") == "A B 4\n"
    own_rules = {"_CONDOR_SUBMIT_REQUIREMENT_NAMES": ""}
    assert refused(submit("use template : Big(3)", env=own_rules), "two cores at most")

    assert refused(pool.attempt("condor_qedit", job, "Note", "1", "RequestCpus", "3"), "two cores")
    pool.run("condor_qedit", early, "Note", "2")
    assert pool.run("condor_q", "-af", "RequestCpus", "Note") == "3 2\n2 undefined\n"

    pool.configure("SUBMIT_REQUIREMENT_NAMES =\nJOB_TRANSFORM_Tag = SETT Tag 1")
    line = len(pool.config.read_text().splitlines())
    assert refused(pool.attempt("condor_reconfig"), f"pool.conf:{line}: JOB_TRANSFORM_Tag")
    assert refused(submit("request_cpus = 3"), "two cores at most")


def test_an_edit_is_checked_against_jobs_that_are_not_made_yet(pool):
    pool.configure("SUBMIT_REQUIREMENT_NAMES = R\nSUBMIT_REQUIREMENT_R = Size * Copies <= 10")
    job = pool.submit(JOB.format("+Size = $(Process)\n+Copies = 1\nmax_materialize = 2") + " 10")
    assert refused(pool.attempt("condor_qedit", job, "Copies", "2"), "requirement R not met")
    pool.run("condor_qedit", job, "Copies", "0")
    pool.run("condor_qedit", job, "Size", "50")
    pool.run("condor_rm", f"{job}.0")
    assert until(lambda: pool.run("condor_q", f"{job}.2", "-af", "Size", "Copies")) == "50 0\n"
