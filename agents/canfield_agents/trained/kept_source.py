from canfield_agents.user_code import SourceImporter


class KeptSource(SourceImporter):  # TEMPORARY
    module = SourceImporter.import_module
