// Compares the databases `ours` and `theirs` in a folder, with only what Jena 4.5 to 6.2 all have.

import java.math.BigInteger;
import java.nio.file.*;
import java.util.*;
import java.util.function.*;
import java.util.regex.Pattern;
import org.apache.jena.atlas.iterator.Iter;
import org.apache.jena.graph.*;
import org.apache.jena.riot.RDFParser;
import org.apache.jena.riot.system.*;
import org.apache.jena.sparql.core.*;
import org.apache.jena.sparql.engine.optimizer.reorder.ReorderLib;
import org.apache.jena.sparql.exec.*;
import org.apache.jena.system.Txn;
import org.apache.jena.tdb2.DatabaseMgr;

public class Compare {
    static final Node NAME = NodeFactory.createURI("urn:x:name");
    static final Node TERM = NodeFactory.createURI("urn:x:term");
    /** The years and zones that Jena inlines with a loss. */
    static final Pattern DAMAGED_DATE = Pattern.compile("\"-?\\d{10}-.*|.*-00:(15|30)\".*");

    static DatasetGraph ours, theirs;
    static int failures;

    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[0]);
        ours = DatabaseMgr.connectDatasetGraph(folder.resolve("ours").toString());
        theirs = DatabaseMgr.connectDatasetGraph(folder.resolve("theirs").toString());
        ReorderLib.weighted(folder.resolve("ours/Data-0001/stats.opt").toString());

        // Jena's cache finds any term that has been read, whatever its hash, so this comes first.
        List<Triple> terms = parseTerms(folder.resolve("terms-for-jena.nt"));
        Set<Triple> found = new HashSet<>(terms);
        found.removeIf(triple -> !has(triple.getSubject(), triple.getObject()));

        compareDumps("dump");
        same("prefixes", database -> new TreeMap<>(database.prefixes().getMapping()));
        same("join", database -> QueryExec.dataset(database).query(
            "SELECT (COUNT(*) AS ?n) { ?a <urn:p:1> ?b . ?b ?p 7 }").select().next().get("n"));
        check(same("query with a dot segment", database -> QueryExec.dataset(database).query(
            "ASK { ?s <urn:x:iri> <http://example.org/a/../a> }").ask()), "a dotted IRI is found");
        comparePatterns();
        int kept = compareTerms(terms, found);
        check(Files.readString(folder.resolve("notices")).contains(" " + kept + " literals"),
            kept + " literals are reported as kept exact");

        update(ours);
        update(theirs);
        compareDumps("dump after an update");
        Set<String> before = Txn.calculateRead(ours, () -> dump(ours));
        DatabaseMgr.compact(ours, true);
        check(Files.isDirectory(folder.resolve("ours/Data-0002")), "compaction makes a generation");
        check(Txn.calculateRead(ours, () -> dump(ours)).equals(before), "compaction changes nothing");
        comparePatterns();
        System.exit(failures == 0 ? 0 : 1);
    }

    static void check(boolean holds, String what) {
        if (!holds && failures++ < 40) {
            System.out.println("  FAILED: " + what.substring(0, Math.min(what.length(), 400)));
        }
    }

    static <T> T same(String what, Function<DatasetGraph, T> question) {
        T own = Txn.calculateRead(ours, () -> question.apply(ours));
        T other = Txn.calculateRead(theirs, () -> question.apply(theirs));
        check(own.equals(other), what + ": " + own + " and " + other);
        return own;
    }

    static void compareDumps(String what) {
        Set<String> own = Txn.calculateRead(ours, () -> dump(ours));
        Set<String> other = Txn.calculateRead(theirs, () -> dump(theirs));
        own.forEach(line -> check(other.contains(line), what + " has " + line));
        other.forEach(line -> check(own.contains(line), what + " lacks " + line));
        System.out.println("  " + what + ": " + own.size() + " statements");
    }

    /** All but the statements of compareTerms, whose spelling Jena may lose. */
    static Set<String> dump(DatasetGraph database) {
        Set<String> lines = new HashSet<>();
        Function<Node, String> nameOf = names(database);
        database.find().forEachRemaining(quad -> {
            if (!quad.getPredicate().equals(TERM)) {
                String graph = quad.isDefaultGraph() ? "" : spell(quad.getGraph(), nameOf);
                check(lines.add(spell(quad.asTriple(), nameOf) + graph), "one copy of " + quad);
            }
        });
        return lines;
    }

    /** Labels differ from load to load, so each blank node of the data has a name. */
    static Function<Node, String> names(DatasetGraph database) {
        Map<Node, String> names = new HashMap<>();
        database.find(null, null, NAME, null).forEachRemaining(quad -> check(
            names.put(quad.getSubject(), quad.getObject().getLiteralLexicalForm()) == null,
            "one name for each blank node"));
        return names::get;
    }

    static String spell(Triple triple, Function<Node, String> nameOf) {
        return spell(triple.getSubject(), nameOf) + " " + triple.getPredicate() + " "
            + spell(triple.getObject(), nameOf) + " ";
    }

    static String spell(Node node, Function<Node, String> nameOf) {
        if (node.isLiteral()) {
            // Only its text shows a literal's direction in every release.
            return node.getLiteralLanguage().isEmpty()
                ? "\"" + node.getLiteralLexicalForm() + "\"^^" + node.getLiteralDatatypeURI()
                : node.toString();
        }
        return node.isBlank() ? "_:" + nameOf.apply(node)
            : node.isURI() ? node.getURI() : "(" + spell(node.getTriple(), nameOf) + ")";
    }

    /** Between them, the sixteen ways to bind a statement's places use every index. */
    static void comparePatterns() {
        List<Quad> all = Txn.calculateRead(theirs, () -> Iter.toList(theirs.find()));
        all.removeIf(quad -> quad.getSubject().isBlank() || quad.getObject().isBlank()
            || quad.getPredicate().equals(TERM));
        Collections.shuffle(all, new Random(1));
        int lookups = 0;
        for (Quad quad : all.subList(0, 100)) {
            for (int bound = 1; bound < 16; bound++) {
                if (bound == 8 && quad.isDefaultGraph()) {
                    continue;
                }
                Node graph = (bound & 8) == 0 ? null : quad.getGraph();
                Node subject = (bound & 1) == 0 ? null : quad.getSubject();
                Node predicate = (bound & 2) == 0 ? null : quad.getPredicate();
                Node object = (bound & 4) == 0 ? null : quad.getObject();
                long found = same("pattern " + bound + " of " + quad,
                    database -> Iter.count(database.find(graph, subject, predicate, object)));
                check(found > 0, "pattern " + bound + " finds " + quad);
                lookups++;
            }
        }
        System.out.println("  lookups by pattern: " + lookups);
    }

    static List<Triple> parseTerms(Path file) {
        List<Triple> given = new ArrayList<>();
        RDFParser.source(file).errorHandler(ErrorHandlerFactory.errorHandlerNoWarnings).parse(
            new StreamRDFBase() {
                @Override
                public void triple(Triple triple) {
                    given.add(triple);
                }
            });
        given.removeIf(triple -> !triple.getPredicate().equals(TERM));
        return given;
    }

    static boolean has(Node subject, Node term) {
        return Txn.calculateRead(ours, () -> ours.contains(Quad.defaultGraphIRI, subject, TERM, term));
    }

    /**
     * Each term reads back as in Jena's own load, or else as in the input, and is found. Returns
     * how many have a value that Jena's own load changes.
     */
    static int compareTerms(List<Triple> given, Set<Triple> found) {
        Function<Node, String> within = blank -> "within";
        int keptMore = 0, keptDates = 0, keptIntegers = 0;
        for (Triple triple : given) {
            Node subject = triple.getSubject(), own = objectOf(ours, subject);
            String input = spell(triple.getObject(), within), stored = spell(own, within);
            String byJena = spell(objectOf(theirs, subject), within);
            check(stored.equals(byJena) || stored.equals(input),
                input + " became " + stored + ", and in Jena's load " + byJena);
            keptMore += stored.equals(byJena) ? 0 : 1;
            if (input.matches("\"[-+]?\\d+\".*#integer")) {
                keptIntegers += new BigInteger(own.getLiteralLexicalForm()).bitLength() > 63 ? 1 : 0;
            }

            if (!(input.contains("_:within") ? has(subject, own) : found.contains(triple))) {
                boolean isKept = stored.equals(input) && !input.equals(byJena);
                boolean changesType = input.endsWith("#dateTimeStamp") && byJena.endsWith("#dateTime");
                check(isKept && (changesType || DAMAGED_DATE.matcher(input).matches()),
                    input + " is not found");
                keptDates++;
            }
        }
        System.out.println("  terms: " + given.size() + ", of which " + keptMore
            + " keep more than in Jena's load, and " + keptDates + " are dates kept exact");
        return keptDates + keptIntegers;
    }

    static Node objectOf(DatasetGraph database, Node subject) {
        return Txn.calculateRead(database, () -> Iter.toList(
            database.find(Quad.defaultGraphIRI, subject, TERM, null)).get(0).getObject());
    }

    /** Enough to split and to merge blocks in every tree. */
    static void update(DatasetGraph database) {
        String request = """
            INSERT { ?s <urn:p:new> ?new . GRAPH <urn:g:new> { ?new <urn:p:1> ?s } }
            WHERE { ?s <urn:p:2> ?o BIND (IRI(CONCAT(STR(?s), "/new")) AS ?new) } ;
            DELETE { ?s ?p ?o } WHERE { ?s ?p ?o FILTER (STRSTARTS(STR(?p), "urn:p:3")) } ;
            DROP GRAPH <urn:g:1> ; DROP GRAPH <urn:g:2> ; DROP GRAPH <urn:g:3>
            """;
        Txn.executeWrite(database, () -> UpdateExec.dataset(database).update(request).execute());
    }
}
