import java.io.FileInputStream;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.concurrent.CompletableFuture;
import javax.net.ssl.*;

/** For each argument SERVER,CLIENT, which are folders with stores, prints whether mutual TLS works between them. */
public class Handshake {
    public static void main(String[] pairs) throws Exception {
        for (String pair : pairs) {
            String[] folders = pair.split(",");
            System.out.println(works(context(Path.of(folders[0]), false), context(Path.of(folders[1]), true)));
        }
    }

    static boolean works(SSLContext serving, SSLContext connecting) throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (var server = (SSLServerSocket) serving.getServerSocketFactory().createServerSocket(0, 1, loopback);
                var client = connecting.getSocketFactory().createSocket(loopback, server.getLocalPort())) {
            server.setNeedClientAuth(true);
            CompletableFuture.runAsync(() -> {
                try (var accepted = server.accept()) {
                    accepted.getOutputStream().write(42);
                } catch (Exception refused) {
                    // The client sees it too.
                }
            });
            return client.getInputStream().read() == 42;
        } catch (java.io.IOException refused) {
            return false;
        }
    }

    static SSLContext context(Path folder, boolean trustsTheBundle) throws Exception {
        char[] password = Files.readString(folder.resolve("keystore.password")).toCharArray();
        var keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(store(folder.resolve("keystore.p12"), password), password);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(trustsTheBundle
                ? store(folder.resolve("bundle.p12"), "changeit".toCharArray())
                : store(folder.resolve("truststore.p12"), password));
        var context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    static KeyStore store(Path file, char[] password) throws Exception {
        var store = KeyStore.getInstance("PKCS12");
        store.load(new FileInputStream(file.toFile()), password);
        return store;
    }
}
