// Calls a job's main method, and records an exception that ends it. An exit code cannot tell.
// Java runs this file as it is, compiling it in memory.

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;

final class KunturLauncher {
    /** The arguments are the record's path, the main class, and the job's own. */
    public static void main(String[] words) throws IOException {
        OutputStream record = new FileOutputStream(words[0]);
        Throwable thrown = null;
        try {
            Class<?> job = Class.forName(words[1], true, ClassLoader.getSystemClassLoader());
            Method main = job.getMethod("main", String[].class);
            main.setAccessible(true);
            main.invoke(null, (Object) Arrays.copyOfRange(words, 2, words.length));
        } catch (InvocationTargetException wrapper) {
            thrown = wrapper.getCause();
        } catch (Throwable problem) {
            thrown = problem;
        }
        if (thrown == null) {
            return; // Java now waits for the job's other threads, as it does outside the pool.
        }
        for (Class<?> kind = thrown.getClass(); kind != null; kind = kind.getSuperclass()) {
            record.write(kind.getName().getBytes("UTF-8"));
            record.write('\n');
        }
        thrown.printStackTrace();
        System.exit(1);
    }
}
