// A Maven extension that downloads what a command would, and exits before any plugin runs.
// dependency:go-offline is no substitute: it loads the project's extensions, misses test providers
// and annotation processors, and looks for sibling modules in the registry.

import java.util.*;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.MavenExecutionException;
import org.apache.maven.classrealm.*;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.lifecycle.LifecycleExecutor;
import org.apache.maven.model.Plugin;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.plugin.internal.PluginDependenciesResolver;
import org.apache.maven.project.*;
import org.codehaus.plexus.classworlds.realm.ClassRealm;
import org.codehaus.plexus.util.xml.Xpp3Dom;
import org.eclipse.aether.RepositorySystem;
import org.eclipse.aether.artifact.Artifact;
import org.eclipse.aether.artifact.DefaultArtifact;
import org.eclipse.aether.collection.CollectRequest;
import org.eclipse.aether.graph.Dependency;
import org.eclipse.aether.graph.DependencyNode;
import org.eclipse.aether.repository.RemoteRepository;
import org.eclipse.aether.resolution.DependencyRequest;

public class Resolve extends AbstractMavenLifecycleParticipant {
    /** Keeps the jars of extensions and plugins off every class path, whichever POM names them. */
    public static class LoadNothing implements ClassRealmManagerDelegate {
        public void setupRealm(ClassRealm realm, ClassRealmRequest request) {
            if (!Boolean.getBoolean("cachesvc.extensions")) request.getConstituents().clear();
        }
    }

    private static final String SUREFIRE = "org.apache.maven.surefire:";
    private final Set<String> modules = new HashSet<>();
    private MavenSession session;

    @Override
    public void afterProjectsRead(MavenSession session) throws MavenExecutionException {
        this.session = session;
        for (MavenProject each : session.getProjects())
            modules.add(each.getGroupId() + ":" + each.getArtifactId() + ":" + each.getVersion());
        try {
            for (MavenProject each : session.getProjects()) resolve(each);
        } catch (Exception error) {
            throw new MavenExecutionException(String.valueOf(error.getMessage()), error);
        }
        System.exit(0);
    }

    private void resolve(MavenProject project) throws Exception {
        session.setCurrentProject(project);
        DependencyResolutionRequest request =
                new DefaultDependencyResolutionRequest(project, session.getRepositorySession());
        request.setResolutionFilter((node, parents) -> !isModule(node.getArtifact()));
        List<Dependency> libraries =
                find(ProjectDependenciesResolver.class).resolve(request).getDependencies();

        String[] goals = session.getGoals().toArray(new String[0]);
        Set<Plugin> done = new HashSet<>();
        for (MojoExecution execution :
                find(LifecycleExecutor.class).calculateExecutionPlan(session, goals).getMojoExecutions()) {
            Plugin plugin = execution.getPlugin();
            if (done.add(plugin)) {
                DependencyNode jars = find(PluginDependenciesResolver.class).resolve(plugin, null, null,
                        project.getRemotePluginRepositories(), session.getRepositorySession());
                String surefire = versionIn(jars, "surefire-booter");
                if (surefire != null) resolveProviders(project, surefire, libraries);
            }
            resolveProcessors(project, execution.getConfiguration());
        }
    }

    /** Surefire chooses its provider only as it runs, by the test libraries that it finds. */
    private void resolveProviders(MavenProject project, String version, List<Dependency> libraries)
            throws Exception {
        Map<String, String> versions = new HashMap<>();
        for (Dependency each : libraries)
            versions.put(each.getArtifact().getArtifactId(), each.getArtifact().getVersion());
        List<String> wanted = new ArrayList<>();
        String platform = versions.get("junit-platform-commons");
        if (platform != null) {
            wanted.add(SUREFIRE + "surefire-junit-platform:" + version);
            wanted.add("org.junit.platform:junit-platform-launcher:" + platform);
            String jupiter = versions.get("junit-jupiter-api");
            if (jupiter != null) wanted.add("org.junit.jupiter:junit-jupiter-engine:" + jupiter);
        } else if (versions.containsKey("testng")) {
            wanted.add(SUREFIRE + "surefire-testng:" + version);
        } else if (versions.containsKey("junit")) {
            boolean isOld = versions.get("junit").startsWith("3");
            wanted.add(SUREFIRE + (isOld ? "surefire-junit3:" : "surefire-junit4:") + version);
        }
        for (String each : wanted) get(each, project.getRemotePluginRepositories());
    }

    private void resolveProcessors(MavenProject project, Xpp3Dom configuration) throws Exception {
        Xpp3Dom paths = configuration == null ? null : configuration.getChild("annotationProcessorPaths");
        if (paths == null) return;
        for (Xpp3Dom path : paths.getChildren()) {
            String name = text(path, "groupId") + ":" + text(path, "artifactId");
            String version = text(path, "version");
            org.apache.maven.artifact.Artifact managed = project.getManagedVersionMap().get(name + ":jar");
            if (version.isEmpty() && managed != null) version = managed.getVersion();
            get(name + ":" + version, project.getRemoteProjectRepositories());
        }
    }

    private void get(String coordinates, List<RemoteRepository> repositories) throws Exception {
        Dependency root = new Dependency(new DefaultArtifact(coordinates), "runtime");
        find(RepositorySystem.class).resolveDependencies(session.getRepositorySession(),
                new DependencyRequest(new CollectRequest(Arrays.asList(root), null, repositories),
                        (node, parents) -> !isModule(node.getArtifact())));
    }

    private boolean isModule(Artifact artifact) {
        return artifact != null && modules.contains(
                artifact.getGroupId() + ":" + artifact.getArtifactId() + ":" + artifact.getBaseVersion());
    }

    private static String versionIn(DependencyNode node, String name) {
        if (node.getArtifact().getArtifactId().equals(name)) return node.getArtifact().getVersion();
        return node.getChildren().stream().map(child -> versionIn(child, name))
                .filter(Objects::nonNull).findFirst().orElse(null);
    }

    private static String text(Xpp3Dom parent, String name) {
        Xpp3Dom child = parent.getChild(name);
        return child == null || child.getValue() == null ? "" : child.getValue();
    }

    @SuppressWarnings("deprecation") // injection differs between the versions of Maven 3
    private <T> T find(Class<T> role) throws Exception {
        return session.getContainer().lookup(role);
    }
}
