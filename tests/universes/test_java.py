"""The java universe, on the machine's real Java."""

import shutil

import pytest
from pools import Pool, need_program, until

MAIN = """
public class Main {
    public static void main(String[] words) throws Exception {
        switch (words[0]) {
            case "greet":
                System.out.println(lib.Words.greet(words[1]) + System.getProperty("mark"));
                break;
            case "heap": System.out.println(Runtime.getRuntime().maxMemory() >> 20); break;
            case "thread":
                Thread first = Thread.currentThread();
                new Thread(() -> {
                    try { first.join(); } catch (InterruptedException e) { return; }
                    System.out.println("after main");
                }).start();
                break;
            case "exit": System.exit(1);
            case "throw": throw new java.io.FileNotFoundException("no data");
            case "error": throw new OutOfMemoryError();
        }
    }
}
"""
LIBRARY = """
package lib;
public class Words { public static String greet(String who) { return "hello " + who; } }
"""
JOB = "universe = java\nexecutable = Main.class\noutput = $(Cluster).out\nerror = $(Cluster).err\n"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    need_program("javac")
    pool = Pool(tmp_path_factory.mktemp("java"))
    pool.configure("JAVA = java")
    pool.write("Main.java", MAIN)
    pool.write("Words.java", LIBRARY)
    pool.run("javac", "-d", "built", "Main.java", "Words.java")
    (pool.work / "built/Main.class").rename(pool.work / "Main.class")
    shutil.make_archive(pool.work / "jars/words", "zip", pool.work / "built", "lib")
    (pool.work / "jars/words.zip").rename(pool.work / "jars/words.jar")
    yield pool
    pool.close()


def ended(pool, lines):
    job = pool.submit(f"{JOB}{lines}\nqueue")
    return pool.wait_gone(job)[0], pool.read(f"{job}.out"), pool.read(f"{job}.err")


@pytest.mark.parametrize("transfer", ["YES", "IF_NEEDED", "NO"])
def test_a_class_runs_with_its_jars_and_options(pool, transfer):
    ad, out, _ = ended(
        pool,
        f"""
        arguments = "Main greet 'you two'"
        jar_files = jars/words.jar
        java_vm_args = "'-Dmark= !'"
        should_transfer_files = {transfer}
        """,
    )
    assert (ad["ExitCode"], out) == (0, "hello you two !\n")


def test_threads_that_outlive_main_finish_their_work(pool):
    ad, out, _ = ended(pool, "arguments = Main thread")
    assert (ad["ExitCode"], out) == (0, "after main\n")


def test_an_exit_code_is_no_exception(pool):
    ad, _, _ = ended(pool, "arguments = Main exit")
    assert (ad["ExitBySignal"], ad["ExitCode"], "ExceptionName" in ad) == (False, 1, False)


def test_an_exception_is_named(pool):
    ad, _, errors = ended(pool, "arguments = Main throw")
    assert (ad["ExitBySignal"], ad["ExitSignal"]) == (True, 15)
    assert ad["ExceptionName"] == "java.io.FileNotFoundException"
    assert ad["ExceptionType"] == "java.lang.Exception"
    assert ad["ExceptionHierarchy"].startswith("java.lang.Object java.lang.Throwable ")
    assert "no data" in errors


def test_a_missing_class_is_an_exception(pool):
    ad, _, _ = ended(pool, "arguments = Mian")
    assert ad["ExceptionName"] == "java.lang.ClassNotFoundException"


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("arguments = Main error", "OutOfMemoryError. Raise request_memory"),
        ("arguments = Main exit\njava_vm_args = -nonsense", "Java did not start: Unrecognized"),
    ],
)
def test_a_failure_of_java_itself_holds_the_job(pool, lines, said):
    job = pool.submit(f"{JOB}{lines}\nqueue")
    assert said in pool.wait_status(job, 5)["HoldReason"]


def test_the_heap_follows_the_request(pool):
    _, out, _ = ended(pool, "arguments = Main heap\nrequest_memory = 512")
    assert 340 < int(out) <= 384


def test_a_missing_jar_is_refused(pool):
    pool.write("job.sub", f"{JOB}arguments = Main\njar_files = none.jar\nqueue")
    assert "none.jar does not exist" in pool.attempt("condor_submit", "job.sub").stderr


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("arguments = Main.class exit", "its name and not its file's"),
        ('arguments = "-Xmx1g Main"', "go in java_vm_args"),
        ("executable = Main.java\narguments = Main", "run javac"),
    ],
)
def test_habits_of_the_command_line_draw_a_warning(pool, lines, said):
    pool.write("job.sub", f"{JOB}{lines}\nqueue")
    assert said in pool.attempt("condor_submit", "-dry-run", "ads", "job.sub").stderr


def test_a_machine_advertises_its_java_only_if_it_works(pool):
    def advertised(name):
        return [ad for ad in pool.ads("condor_status") if name in ad]

    ad = until(lambda: advertised("JavaVersion"))[0]
    assert f'"{ad["JavaVersion"]}"' in pool.attempt("java", "-version").stderr
    assert pool.ads("condor_status", "-java")
    pool.configure("JAVA_EXTRA_ARGUMENTS = -nonsense")
    pool.run("condor_reconfig")
    assert "-nonsense" in until(lambda: advertised("JavaOfflineReason"))[0]["JavaOfflineReason"]
    assert not pool.ads("condor_status", "-java")
    pool.configure("JAVA_EXTRA_ARGUMENTS = --limit-modules=java.base")
    pool.run("condor_reconfig")
    until(lambda: "no compiler" in pool.run("condor_status", "-af", "JavaOfflineReason"))
    pool.configure("JAVA_EXTRA_ARGUMENTS =")
    pool.run("condor_reconfig")
    until(lambda: advertised("JavaVersion"))


def test_the_sites_wrapper_starts_java(pool):
    pool.script("wrapper", 'basename "$1"; exec "$@"')
    before = pool.config.read_text()
    pool.configure(f"USER_JOB_WRAPPER = {pool.work}/wrapper")
    pool.run("kuntur", "down")
    try:
        _, out, _ = ended(pool, "arguments = Main greet you\njar_files = jars/words.jar")
    finally:
        pool.config.write_text(before)
        pool.run("kuntur", "down")
    assert out.startswith("java\nhello you")
