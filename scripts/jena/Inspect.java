// Prints the number of triples in a database, once each index agrees on it and has found triples
// from all over the N-Triples file that was loaded. Usage: Inspect.java DATABASE FILE

import java.io.RandomAccessFile;
import java.util.*;
import org.apache.jena.atlas.iterator.Iter;
import org.apache.jena.atlas.lib.tuple.*;
import org.apache.jena.graph.*;
import org.apache.jena.riot.*;
import org.apache.jena.sparql.core.DatasetGraph;
import org.apache.jena.system.Txn;
import org.apache.jena.tdb2.DatabaseMgr;
import org.apache.jena.tdb2.store.NodeId;
import org.apache.jena.tdb2.store.nodetable.NodeTable;
import org.apache.jena.tdb2.store.nodetupletable.NodeTupleTable;
import org.apache.jena.tdb2.store.tupletable.TupleIndex;
import org.apache.jena.tdb2.sys.TDBInternal;

public class Inspect {
    static final int SAMPLES = 2000;

    public static void main(String[] arguments) throws Exception {
        DatasetGraph database = DatabaseMgr.connectDatasetGraph(arguments[0]);
        List<Triple> samples = sample(arguments[1]);
        Set<Long> counts = new HashSet<>();
        Txn.executeRead(database, () -> {
            NodeTupleTable table =
                TDBInternal.getDatasetGraphTDB(database).getTripleTable().getNodeTupleTable();
            NodeTable terms = table.getNodeTable();
            for (TupleIndex index : table.getTupleTable().getIndexes()) {
                counts.add(Iter.count(index.all()));
                for (Triple triple : samples) {
                    Tuple<NodeId> ids = TupleFactory.tuple(idOf(terms, triple.getSubject()),
                        idOf(terms, triple.getPredicate()), idOf(terms, triple.getObject()));
                    require(index.find(ids).hasNext(), index.getName() + " lacks " + triple);
                }
            }
        });
        require(counts.size() == 1, "the indexes have different sizes: " + counts);
        System.out.println(counts.iterator().next());
    }

    static NodeId idOf(NodeTable terms, Node term) {
        NodeId id = terms.getNodeIdForNode(term);
        require(!NodeId.isDoesNotExist(id), "the term table lacks " + term);
        // The cache would answer with the very term that it was just asked about.
        require(id.isInline() || terms.baseNodeTable().getNodeForNodeId(id).equals(term),
            term + " reads back as another term");
        return id;
    }

    /** Leaves out blank nodes, whose labels no loader keeps. */
    static List<Triple> sample(String path) throws Exception {
        StringBuilder text = new StringBuilder();
        try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
            for (int number = 0; number < SAMPLES; number++) {
                file.seek(file.length() / SAMPLES * number);
                file.readLine();
                String line = file.readLine();
                text.append(line == null || line.contains("_:") ? "" : line + "\n");
            }
        }
        String utf8 = new String(text.toString().getBytes("ISO-8859-1"), "UTF-8");
        List<Triple> triples = RDFParser.fromString(utf8, Lang.NT).toGraph().find().toList();
        require(!triples.isEmpty(), "the file has no triples to look for");
        return triples;
    }

    static void require(boolean holds, String problem) {
        if (!holds) {
            throw new IllegalStateException(problem);
        }
    }
}
